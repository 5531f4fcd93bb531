// One file for each conversation that can be woken. Its server, its host's hooks and its waiter all append to it, so
// what they know outlasts the runtime and each of them.
import { hash } from 'node:crypto'
import { appendFileSync, existsSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { refuseRootOn } from '../../runtime/contract/data-owner.ts'
import { ifPossible } from '../../runtime/util/if-possible.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { type Happening, History, happening } from './history.ts'
import { Tail } from './tail.ts'

const KEPT_MS = 7 * 24 * 3600 * 1000

/** Claude Code does not tell its server the conversation, but has one at a time, and is the parent of server and hook. */
export function conversationOfProcess(hostPid: number): string {
  return `process-${hostPid}`
}

export class Journal {
  private readonly history = new History()
  private readonly tail: Tail

  constructor(
    readonly dataDir: string,
    conversation: string,
  ) {
    this.tail = new Tail(join(dataDir, 'wakes', `${hash('sha256', conversation).slice(0, 32)}.ndjson`))
  }

  get exists(): boolean {
    return existsSync(this.tail.file)
  }

  read(): History {
    this.tail.read((line) => {
      const event = line === '' ? undefined : happening.safeParse(parseJson(line)).data
      if (event) this.history.add(event)
    })
    return this.history
  }

  append(...events: Happening[]): void {
    if (events.length === 0) return
    if (!this.exists) this.prepareFolder()
    // The first line break ends a line that a full disk cut short.
    const lines = events.map((event) => JSON.stringify(event)).join('\n')
    appendFileSync(this.tail.file, `\n${lines}\n`, { mode: 0o600 })
  }

  private prepareFolder(): void {
    const folder = dirname(this.tail.file)
    refuseRootOn(this.dataDir)
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    for (const name of readdirSync(folder)) {
      const file = join(folder, name)
      ifPossible(() => Date.now() - statSync(file).mtimeMs > KEPT_MS && rmSync(file))
    }
  }
}
