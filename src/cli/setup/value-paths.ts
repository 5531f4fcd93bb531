// Reads and changes values in parsed JSON or TOML by their path.

import { isDeepStrictEqual } from 'node:util'
import { isRecord } from '../../runtime/util/is-record.ts'

export type ValuePath = readonly (string | number)[]

/** A missing `value` removes the key. An index just past the end of a list appends. The parent of `path` must exist. */
export interface Change {
  path: ValuePath
  value?: unknown
}

/** A file format whose edits keep the comments and layout of the rest of the text. */
export interface Format {
  /** Refuses a text that does not parse, without quoting it: it may hold a key. */
  parse(text: string, file: string): unknown
  /** `after` is the whole value once the change is made. New lines end in `eol`. */
  edit(text: string, change: Change, after: unknown, eol: string): string
  show(value: Record<string, unknown>): string
}

export function valueAt(root: unknown, path: ValuePath): unknown {
  const step = (value: unknown, key: string | number): unknown =>
    typeof value === 'object' && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined
  return path.reduce(step, root)
}

export function listAt(root: unknown, path: ValuePath): unknown[] {
  const value = valueAt(root, path)
  return Array.isArray(value) ? value : []
}

export function nestUnder(path: ValuePath, value: unknown): unknown {
  return path.reduceRight((inner, key) => (typeof key === 'number' ? [inner] : { [key]: inner }), value)
}

export function withChange(root: unknown, { path: [key, ...path], value }: Change): unknown {
  if (key === undefined) return value
  const inner = withChange(valueAt(root, [key]), { path, value })
  if (Array.isArray(root)) return root.toSpliced(Number(key), 1, ...(inner === undefined ? [] : [inner]))
  const { [key]: _, ...others } = isRecord(root) ? root : {}
  return inner === undefined ? others : { ...(isRecord(root) && root), [key]: inner }
}

export function missingFrom(list: unknown[], wanted: unknown[]): unknown[] {
  return wanted.filter((item) => !list.some((had) => isDeepStrictEqual(had, item)))
}
