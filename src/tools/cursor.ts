import { Refusal } from '../runtime/contract/errors.ts'

export function offsetOf(cursor = '0'): number {
  if (/^\d{1,15}$/.test(cursor)) return Number(cursor)
  throw new Refusal(
    'INVALID_ARGUMENT',
    'That cursor is not one that this tool gave. Pass the last next_cursor, or none.',
  )
}

export function nextPage(cursor: string | undefined): { lines: string[]; field: { next_cursor?: string } } {
  if (cursor === undefined) return { lines: [], field: {} }
  return { lines: [`There is more: call again with cursor "${cursor}".`], field: { next_cursor: cursor } }
}
