import { randomUUID } from 'node:crypto'
import { appendFileSync, existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import * as z from 'zod'
import { usage } from '../contract/notice.ts'
import { renameSync, whenFreeSync } from '../util/busy-files.ts'
import { parseJson } from '../util/lines.ts'
import { makeFolderIn } from '../util/make-folder.ts'
import { withSpare } from '../util/shortage.ts'
import { PRIVATE_FILE } from './durable.ts'

/** One model request. `tree` is the root's child that it was made for. */
const charge = z.object({ tree: z.string(), model: z.string(), usage })
export type Charge = z.infer<typeof charge>

/** What a workspace has spent, in one file a day. It is kept apart from the logs, so that removing agents frees no money. */
export class Ledger {
  constructor(private readonly folder: string) {}

  days(): string[] {
    return [...new Set(this.files().map(dayOfFile))].sort()
  }

  read(day: string): Charge[] {
    const files = this.files().filter((name) => dayOfFile(name) === day)
    const lines = files.flatMap((name) => withSpare(() => readFileSync(join(this.folder, name), 'utf8')).split('\n'))
    return lines.flatMap((line) => charge.safeParse(parseJson(line)).data ?? [])
  }

  append(day: string, entry: Charge): void {
    makeFolderIn(dirname(this.folder), this.folder)
    // The line break comes first, so that a line which a crash tore spoils no other.
    whenFreeSync(() => appendFileSync(join(this.folder, day), `\n${JSON.stringify(entry)}`, { mode: PRIVATE_FILE }))
  }

  /** By renames alone, so that a crash counts nothing twice. A day that both have gets a second file. */
  moveTo(folder: string): void {
    for (const name of this.files()) {
      makeFolderIn(dirname(folder), folder)
      const free = existsSync(join(folder, name)) ? `${dayOfFile(name)}.${randomUUID()}` : name
      renameSync(join(this.folder, name), join(folder, free))
    }
  }

  private files(): string[] {
    const names = existsSync(this.folder) ? withSpare(() => readdirSync(this.folder)) : []
    return names.filter((name) => /^\d{4}-\d\d-\d\d(\.[\da-f-]{36})?$/.test(name))
  }
}

function dayOfFile(name: string): string {
  return name.replace(/\..*/, '')
}
