import { isRecord } from '../../runtime/util/is-record.ts'
import { escapeControls } from '../escape-controls.ts'

/** Escapes keys as well as values, since a child chooses the keys of a structured answer. */
function escapeValue(_: string, value: unknown): unknown {
  if (typeof value === 'string') return escapeControls(value)
  if (!isRecord(value)) return value
  const keys = Object.keys(value).join()
  if (escapeControls(keys) === keys) return value
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [escapeControls(key), inner]))
}

/** Every text on the page passes through here, so no control character reaches it unseen. */
export function escapedJson(value: unknown): string {
  return JSON.stringify(value, escapeValue)
}
