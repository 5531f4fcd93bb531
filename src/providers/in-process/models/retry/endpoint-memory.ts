// What a runtime remembers of the endpoints that its children have used.

import { hash } from 'node:crypto'
import { statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { makeFolderIn } from '../../../../runtime/util/make-folder.ts'
import { proxySetting } from '../../network.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import { clock } from './clock.ts'
import { Pace } from './pace.ts'

const MARK_EVERY_MS = 60_000

const memories = new Map<string, EndpointMemory>()

export class EndpointMemory {
  readonly pace = new Pace()
  /** An empty file whose time is that of the address's last answer. It outlasts the runtime. */
  readonly #mark: string
  #markedAt = -Infinity

  constructor(dataDir: string, route: string) {
    this.#mark = join(dataDir, 'answered', hashOf(route))
  }

  /** How long ago its address last answered, or Infinity. This tells a server that is down from a wrong URL. */
  get answeredAgoMs(): number {
    const mark = statSync(this.#mark, { throwIfNoEntry: false })
    return mark ? Date.now() - mark.mtimeMs : Infinity
  }

  answered(): void {
    if (clock.now() - this.#markedAt < MARK_EVERY_MS) return
    this.#markedAt = clock.now()
    try {
      makeFolderIn(dirname(dirname(this.#mark)), dirname(this.#mark))
      writeFileSync(this.#mark, '', { mode: 0o600 })
    } catch {
      // A full disk must not cost a good response. The log's next write reports it.
    }
  }
}

/** Vendors count their limits by key and by model. */
export function memoryOf(dataDir: string, { id, endpoint: { baseUrl, apiKey, env } }: ModelChoice): EndpointMemory {
  // A proxy that has never worked is a wrong URL too, however often the address has answered without it.
  const route = baseUrl + (proxySetting(new URL(baseUrl), env) ?? '')
  const key = hashOf(JSON.stringify([dataDir, route, apiKey, id]))
  const memory = memories.get(key) ?? new EndpointMemory(dataDir, route)
  memories.set(key, memory)
  return memory
}

function hashOf(text: string): string {
  return hash('sha256', text).slice(0, 32)
}
