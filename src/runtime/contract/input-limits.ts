import { Refusal } from './errors.ts'

export const MAX_TEXT_BYTES = 4 * 1024 * 1024
export const MAX_INBOX = 1000
export const MAX_REPORTS_PER_TURN = 100
export const MAX_REQUESTS_PER_TURN = 20
export const MAX_REASON_CHARS = 1000

export function checkSize(argument: string, text: string): void {
  if (Buffer.byteLength(text) > MAX_TEXT_BYTES) {
    throw new Refusal('LIMIT_EXCEEDED', `${argument} is over 4 MB. Put the bulk in a file and name that file instead.`)
  }
}

export function checkText(argument: string, text: string): void {
  checkSize(argument, text)
  if (text.trim() === '') throw new Refusal('INVALID_ARGUMENT', `${argument} is blank. Give it some text.`)
}
