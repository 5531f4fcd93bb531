import { accessSync, constants, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { isLayer } from '../../config/layer.ts'
import { decode } from '../../runtime/util/decode.ts'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import { type Change, changed, type Format, lacking, nested, type Path, valueAt } from './changes.ts'
import { DURABLY, replaceFile } from './replace-file.ts'

/** Claude Code keeps its history of projects in the same file as its servers. */
const MAX_BYTES = 64 * 1024 * 1024
const BOM = '\ufeff'

function bytesOf(file: string): Buffer | undefined {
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
  /** What we ask of the file. It holds nothing that was read from it, so it is safe to show. */
  private asked: unknown = {}
  private readonly bytes?: Buffer
  private readonly original: string

  constructor(
    readonly file: string,
    private readonly format: Format,
  ) {
    this.bytes = bytesOf(file)
    this.text = this.original = this.bytes ? decode(this.bytes) : ''
    this.value = format.parse(this.text, file)
    this.expect([], isLayer(this.value), 'an object')
  }

  get exists(): boolean {
    return this.bytes !== undefined
  }

  get isChanged(): boolean {
    return this.text !== this.original
  }

  get shown(): string {
    return isLayer(this.asked) && Object.keys(this.asked).length > 0 ? this.format.show(this.asked) : ''
  }

  at(path: Path): unknown {
    return valueAt(this.value, path)
  }

  /** Records a value for `shown` alone. */
  ask(path: Path, value: unknown): void {
    this.asked = changed(this.asked, { path, value })
  }

  /** Makes the parents that are missing. With no value it removes. */
  set(path: Path, value: unknown): void {
    if (isDeepStrictEqual(this.at(path), value)) return
    const depth = path.findIndex((_, index) => (this.at(path.slice(0, index + 1)) ?? null) === null)
    const own = depth < 0 ? path : path.slice(0, depth + 1)
    const [parent, isList] = [own.slice(0, -1), typeof own.at(-1) === 'number']
    this.expect(parent, (isList ? Array.isArray : isLayer)(this.at(parent)), isList ? 'a list' : 'an object')
    this.apply({ path: own, value: nested(path.slice(own.length), value) })
  }

  /** Adds what is missing and keeps the rest. A number is a timeout, so the longer one stays. */
  fill(path: Path, wanted: unknown): void {
    const had = this.at(path) ?? undefined
    if (had === undefined || (typeof had === 'number' && typeof wanted === 'number' && had < wanted))
      return this.set(path, wanted)
    if (typeof wanted === 'number') this.expect(path, typeof had === 'number', 'a number')
    if (isLayer(wanted)) for (const [key, value] of Object.entries(wanted)) this.fill([...path, key], value)
    if (!Array.isArray(wanted)) return
    const list = Array.isArray(had) ? had : []
    lacking(list, wanted).forEach((item, index) => this.set([...path, list.length + index], item))
  }

  /** Refuses now what `save` could not do, so that no file is saved unless all can be. */
  checkSavable(): void {
    if (!this.bytes) return
    if (!Buffer.from(this.bom + this.original).equals(this.bytes))
      throw new Refusal('BAD_CONFIG', `${this.file} is not UTF-8. Save it as UTF-8, and run setup again.`)
    this.writing(() => accessSync(this.file, constants.W_OK))
  }

  /** Returns the backup's path. */
  save(backups: string): string | undefined {
    const { file, bytes } = this
    const stamp = new Date().toISOString().replaceAll(':', '-')
    const backup = join(backups, `${stamp}-${basename(dirname(file))}-${basename(file)}`)
    this.writing(() => {
      if (bytes) mkdirSync(backups, { recursive: true, mode: 0o700 })
      if (bytes) writeFileSync(backup, bytes, { ...DURABLY, flag: 'wx' })
      mkdirSync(dirname(file), { recursive: true })
    })
    this.writing(() => replaceFile(file, this.bom + this.text, bytes), bytes && ` Its backup is ${backup}.`)
    return bytes && backup
  }

  private get bom(): string {
    return this.bytes?.toString('utf8', 0, 3) === BOM ? BOM : ''
  }

  private writing(act: () => void, more = ''): void {
    try {
      act()
    } catch (error) {
      const fix = 'Mend that, or leave out --write and add the entry yourself.'
      throw new Refusal('UNAVAILABLE', `${this.file} cannot be saved (${messageOf(error)}). ${fix}${more}`)
    }
  }

  private expect(path: Path, isSo: boolean, kind: string): void {
    if (isSo) return
    const what = path.length > 0 ? `"${path.join('.')}" in ${this.file}` : this.file
    throw new Refusal('BAD_CONFIG', `${what} must be ${kind}. Correct or remove it.`)
  }

  /** Parses the new text, as proof that it says what the old one said but for this change. */
  private apply(change: Change): void {
    const after = changed(this.value, change)
    const text = this.format.edit(this.text, change, after, /\r\n?|\n/.exec(this.text)?.[0] ?? '\n')
    let isProven = false
    try {
      isProven = isDeepStrictEqual(this.format.parse(text, this.file), after)
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
    }
    if (!isProven)
      throw new Refusal(
        'BAD_CONFIG',
        `"${change.path.join('.')}" in ${this.file} is written in a way that setup cannot change safely. Remove it, and run setup again.`,
      )
    this.text = text
    this.value = after
  }
}
