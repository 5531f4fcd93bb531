import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import * as z from 'zod'
import { usage } from '../contract/notice.ts'
import { parseJson } from '../util/lines.ts'
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from './durable.ts'

/** One model request. `tree` is the root's child that it was made for. */
const charge = z.object({ tree: z.string(), model: z.string(), usage })
export type Charge = z.infer<typeof charge>

/** What a workspace has spent, in one file a day. It is kept apart from the logs, so that removing agents frees no money. */
export class Ledger {
  constructor(private readonly folder: string) {}

  days(): string[] {
    return existsSync(this.folder)
      ? readdirSync(this.folder)
          .filter((name) => /^\d{4}-\d\d-\d\d$/.test(name))
          .sort()
      : []
  }

  read(day: string): Charge[] {
    const path = join(this.folder, day)
    const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n') : []
    return lines.flatMap((line) => charge.safeParse(parseJson(line)).data ?? [])
  }

  append(day: string, entry: Charge): void {
    mkdirSync(this.folder, { recursive: true, mode: PRIVATE_DIRECTORY })
    // The line break comes first, so that a line which a crash tore spoils no other.
    appendFileSync(join(this.folder, day), `\n${JSON.stringify(entry)}`, { mode: PRIVATE_FILE })
  }
}
