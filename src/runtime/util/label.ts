import { ellipsize, head, oneLine } from './text.ts'

const LABEL_CHARS = 80

/** The first text that is not blank, as one short line. */
export function labelOf(...texts: (string | undefined)[]): string {
  return ellipsize(oneLine(head(texts.find((text) => text?.trim())?.trim() ?? '', 1000)), LABEL_CHARS)
}
