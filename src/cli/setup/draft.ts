import { accessSync, constants, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import { decode } from '../../runtime/util/decode.ts'
import { isRecord } from '../../runtime/util/is-record.ts'
import { PRIVATE_AND_FLUSHED, replaceFile } from './replace-file.ts'
import { type Change, type Format, missingFrom, nestUnder, type ValuePath, valueAt, withChange } from './value-paths.ts'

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

/** A configuration file with changes that are not yet saved. */
export class Draft {
  text: string
  value: unknown
  /** The values that setup wants in the file. None was read from it, so printing them reveals no key. */
  private previewed: unknown = {}
  private readonly bytes?: Buffer
  private readonly original: string

  constructor(
    readonly file: string,
    private readonly format: Format,
  ) {
    this.bytes = readIfPresent(file)
    this.text = this.original = this.bytes ? decode(this.bytes) : ''
    this.value = format.parse(this.text, file)
    this.expect([], isRecord(this.value), 'an object')
  }

  get exists(): boolean {
    return this.bytes !== undefined
  }

  get isChanged(): boolean {
    return this.text !== this.original
  }

  get preview(): string {
    return isRecord(this.previewed) && Object.keys(this.previewed).length > 0 ? this.format.show(this.previewed) : ''
  }

  at(path: ValuePath): unknown {
    return valueAt(this.value, path)
  }

  /** Adds a value to `preview` without changing the file. */
  addToPreview(path: ValuePath, value: unknown): void {
    this.previewed = withChange(this.previewed, { path, value })
  }

  /** Creates missing parents. `undefined` removes the key. */
  set(path: ValuePath, value: unknown): void {
    if (isDeepStrictEqual(this.at(path), value)) return
    const depth = path.findIndex((_, index) => (this.at(path.slice(0, index + 1)) ?? null) === null)
    const pathToSet = depth < 0 ? path : path.slice(0, depth + 1)
    const [parent, isList] = [pathToSet.slice(0, -1), typeof pathToSet.at(-1) === 'number']
    this.expect(parent, (isList ? Array.isArray : isRecord)(this.at(parent)), isList ? 'a list' : 'an object')
    this.apply({ path: pathToSet, value: nestUnder(path.slice(pathToSet.length), value) })
  }

  /** Adds what is missing and keeps the rest. A number is a timeout, so the longer one stays. */
  addMissing(path: ValuePath, wanted: unknown): void {
    const existing = this.at(path) ?? undefined
    if (existing === undefined || (typeof existing === 'number' && typeof wanted === 'number' && existing < wanted))
      return this.set(path, wanted)
    if (typeof wanted === 'number') this.expect(path, typeof existing === 'number', 'a number')
    if (isRecord(wanted)) for (const [key, value] of Object.entries(wanted)) this.addMissing([...path, key], value)
    if (!Array.isArray(wanted)) return
    const list = Array.isArray(existing) ? existing : []
    missingFrom(list, wanted).forEach((item, index) => this.set([...path, list.length + index], item))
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
    this.refuseOnError(() => replaceFile(file, this.bom + this.text, bytes), bytes && ` Its backup is ${backup}.`)
    return bytes && backup
  }

  private get bom(): string {
    return this.bytes?.toString('utf8', 0, 3) === BOM ? BOM : ''
  }

  private refuseOnError(write: () => void, more = ''): void {
    try {
      write()
    } catch (error) {
      const fix = 'Mend that, or leave out --write and add the entry yourself.'
      throw new Refusal('UNAVAILABLE', `${this.file} cannot be saved (${messageOf(error)}). ${fix}${more}`)
    }
  }

  private expect(path: ValuePath, holds: boolean, kind: string): void {
    if (holds) return
    const what = path.length > 0 ? `"${path.join('.')}" in ${this.file}` : this.file
    throw new Refusal('BAD_CONFIG', `${what} must be ${kind}. Correct or remove it.`)
  }

  /** Parses the new text, to verify that the edit made this change and no other. */
  private apply(change: Change): void {
    const after = withChange(this.value, change)
    const text = this.format.edit(this.text, change, after, /\r\n?|\n/.exec(this.text)?.[0] ?? '\n')
    let isCorrect = false
    try {
      isCorrect = isDeepStrictEqual(this.format.parse(text, this.file), after)
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
    }
    if (!isCorrect)
      throw new Refusal(
        'BAD_CONFIG',
        `"${change.path.join('.')}" in ${this.file} is written in a way that setup cannot change safely. Remove it, and run setup again.`,
      )
    this.text = text
    this.value = after
  }
}
