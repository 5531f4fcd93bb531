// Our own shell, as a tool for a sandboxed child on an external program. The sandboxes of Codex and Claude Code give each
// command a network of its own or none, so no server stays reachable there.

import type { Fact } from '../../runtime/contract/events.ts'
import type { Launch, Tool, Turn } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import { openShell, SHELL, type Shell } from '../in-process/shell/shell.ts'
import type { Withheld } from '../policy.ts'
import { liveScope } from '../request-access.ts'

const WHEN_TO_USE =
  'A second shell, for what your own cannot do: keep a server running, reach that server, or reach an allowed host.'

export class LentShell {
  /** None with full access, where the program's own shell has no such limit, nor where ours cannot run. */
  readonly tools: Tool[]
  private readonly shell: Shell
  private turn?: Turn
  /** What a job did between two turns. */
  private readonly waiting: Fact[] = []

  /** `isOnly`: the program has no shell of its own here. */
  constructor(launch: Launch, withheld?: Withheld, isOnly = false) {
    const { sandbox, depth } = launch
    const { worktree, toolFilter } = launch.descriptor
    const record = (fact: Fact): void => (this.turn ? this.turn.record(fact) : void this.waiting.push(fact))
    const scope = liveScope(launch, () => this.turn)
    const workspace = Object.assign(scope, { depth, record, withheld, hasWorktree: worktree !== undefined })
    this.shell = openShell(workspace)
    const isLent = (isOnly || sandbox !== 'full-access') && allowsTool(toolFilter, SHELL)
    const what = isOnly ? undefined : 'second shell, for servers and allowed hosts'
    this.tools = (isLent ? this.shell.tools(what) : []).map((tool) => ({
      ...tool,
      description: isOnly ? tool.description : `${WHEN_TO_USE} ${tool.description}`,
      call: (input, call) => {
        const progress = (message: string): void => {
          this.turn?.progress()
          call.progress?.(message)
        }
        const signal = AbortSignal.any([call.signal, ...(this.turn ? [this.turn.signal] : [])])
        // The program logs this call under an id that it does not pass on.
        let id: string | undefined
        const print = (text: string): void => {
          id ??= this.turn?.live.callWith(input)
          if (id !== undefined) this.turn?.live.output(id, text)
        }
        return tool.call(input, { ...call, signal, progress, print })
      },
    }))
  }

  get absence(): string | undefined {
    return this.shell.absence
  }

  /** Lets the shell record in `turn` while `run` runs. */
  async during<Result>(turn: Turn, run: () => Promise<Result>): Promise<Result> {
    this.turn = turn
    try {
      for (const fact of this.waiting.splice(0)) turn.record(fact)
      return await run()
    } finally {
      await this.shell.review().finally(() => (this.turn = undefined))
    }
  }

  close(): Promise<void> {
    return this.shell.close()
  }
}
