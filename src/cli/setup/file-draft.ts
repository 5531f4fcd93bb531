import { accessSync, constants, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import { mayBeBusy, rmSync } from '../../runtime/util/busy-files.ts'
import { decode } from '../../runtime/util/decode.ts'
import { PRIVATE_AND_FLUSHED, replaceFile } from './replace-file.ts'

/** Generous, because Claude Code keeps its history of projects in the same file as its servers. */
const MAX_BYTES = 64 * 1024 * 1024
const BOM = '\ufeff'

function readIfPresent(file: string): Buffer | undefined {
  try {
    const stats = statSync(file, { throwIfNoEntry: false })
    if (stats && !stats.isFile()) throw new Error('it is not a regular file')
    if (stats && stats.size > MAX_BYTES) throw new Error('it is over 64 MB')
    return stats && readFileSync(file)
  } catch (error) {
    throw new Refusal('BAD_CONFIG', `${file} cannot be read (${messageOf(error)}). Mend it, or move it away.`)
  }
}

/** A file with changes that are not yet saved. */
export abstract class FileDraft {
  text: string
  isRemoved = false
  /** Our part, to show to the user. */
  abstract readonly preview: string
  protected readonly original: string
  private readonly bytes?: Buffer

  constructor(readonly file: string) {
    this.bytes = readIfPresent(file)
    this.text = this.original = this.bytes ? decode(this.bytes) : ''
  }

  get exists(): boolean {
    return this.bytes !== undefined
  }

  get isChanged(): boolean {
    return this.isRemoved || this.text !== this.original
  }

  /** Refuses now what `save` could not do, so that no file is saved unless all can be. */
  checkWritable(): void {
    if (!this.bytes) return
    if (!Buffer.from(this.bom + this.original).equals(this.bytes))
      throw new Refusal('BAD_CONFIG', `${this.file} is not UTF-8. Save it as UTF-8, and run setup again.`)
    this.refuseOnError(() => accessSync(this.file, constants.W_OK))
  }

  /** Returns the backup's path. */
  save(backups: string): string | undefined {
    const { file, bytes } = this
    const stamp = new Date().toISOString().replaceAll(':', '-')
    const backup = join(backups, `${stamp}-${basename(dirname(file))}-${basename(file)}`)
    this.refuseOnError(() => {
      if (bytes) mkdirSync(backups, { recursive: true, mode: 0o700 })
      if (bytes) writeFileSync(backup, bytes, { ...PRIVATE_AND_FLUSHED, flag: 'wx' })
      mkdirSync(dirname(file), { recursive: true })
    })
    const change = (): void => (this.isRemoved ? rmSync(file) : replaceFile(file, this.bom + this.text, bytes))
    this.refuseOnError(change, bytes && ` Its backup is ${backup}.`)
    return bytes && backup
  }

  private get bom(): string {
    return this.bytes?.toString('utf8', 0, 3) === BOM ? BOM : ''
  }

  private refuseOnError(write: () => void, more = ''): void {
    try {
      write()
    } catch (error) {
      const mend = mayBeBusy(error) ? 'Close any program that has it open' : 'Mend that'
      const fix = `${mend}, or leave out --write and add the entry yourself.`
      throw new Refusal('UNAVAILABLE', `${this.file} cannot be saved (${messageOf(error)}). ${fix}${more}`)
    }
  }
}
