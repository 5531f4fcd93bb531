import { isDeepStrictEqual } from 'node:util'
import { Refusal } from '../../runtime/contract/errors.ts'
import { isRecord } from '../../runtime/util/is-record.ts'
import { FileDraft } from './file-draft.ts'
import { type Change, type Format, missingFrom, nestUnder, type ValuePath, valueAt, withChange } from './value-paths.ts'

/** A user's configuration file, changed one value at a time. */
export class Draft extends FileDraft {
  value: unknown
  /** The values that setup wants in the file. None was read from it, so printing them reveals no key. */
  private previewed: unknown = {}

  constructor(
    file: string,
    private readonly format: Format,
  ) {
    super(file)
    this.value = format.parse(this.text, file)
    this.expect([], isRecord(this.value), 'an object')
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

  /** Removes a value, with the lists and objects that hold nothing else. */
  prune(path: ValuePath): void {
    if (this.at(path) === undefined) return
    const parent = path.slice(0, -1)
    if (parent.length > 0 && Object.keys(this.at(parent) ?? {}).length === 1) this.prune(parent)
    else this.set(path, undefined)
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
