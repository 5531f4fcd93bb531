import { isRecord } from './is-record.ts'

/** The same text whatever the order of keys. Hashes of it are logged, so it must not change. */
export function sortedJson(whole: unknown): string {
  return JSON.stringify(whole, (_, value: unknown) =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value,
  )
}
