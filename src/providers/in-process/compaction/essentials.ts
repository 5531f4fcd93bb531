import type { Entry } from '../../../runtime/contract/events.ts'

type Input = Extract<Entry, { type: 'input' }>

const MAX_AGENTS = 100

/** A receipt or a notice opens a line with the agent's id. A child's own words are quoted, so they never do. */
const AGENT_ID = /^(?:\[subagent-\w+\] )?(sa_[a-z0-9]{10}) /gm

/** What no summary is trusted with. Its size does not grow with the conversation. */
export class Essentials {
  /** Those that it has started or heard from, the latest last. */
  readonly agents = new Set<string>()
  private readonly tasks: Input[] = []
  private message?: Input
  private current?: Input
  private count = 0

  /** `inherited` is the number of inputs that came with a fork's seed. */
  constructor(private readonly inherited: number) {}

  /** The first message, a fork's own first, the latest one and the current turn's input, in order and once each. */
  get inputs(): Input[] {
    return [...new Set([...this.tasks, this.message, this.current])].filter((input) => input !== undefined)
  }

  add(entry: Entry): void {
    if (entry.type === 'input') this.addInput(entry)
    if (entry.type !== 'input' && entry.type !== 'tool-result') return
    for (const [, id = ''] of entry.text.matchAll(AGENT_ID)) {
      this.agents.delete(id)
      this.agents.add(id)
    }
    for (const id of this.agents) if (this.agents.size > MAX_AGENTS) this.agents.delete(id)
  }

  private addInput(input: Input): void {
    const index = this.count++
    if (index === 0 || index === this.inherited) this.tasks.push(input)
    // Its source's children are not its own.
    if (index === this.inherited) this.agents.clear()
    // A turn that notices began goes on answering the message before it.
    if (!input.text.startsWith('[subagent-')) this.message = input
    this.current = input
  }
}
