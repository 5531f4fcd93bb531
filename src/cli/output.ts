import { styleText } from 'node:util'
import type { Style } from '../runtime/contract/steps.ts'
import { escapeControls } from './escape-controls.ts'
import { aboveFooter, canRedraw, setFooter } from './footer.ts'

export type { Style }
export type Text = string | (string | [Style, string])[]

function render(stream: NodeJS.WriteStream, text: Text): string {
  const hasColour = stream.isTTY && stream.hasColors()
  const pieces = (typeof text === 'string' ? [text] : text).map((piece) => {
    if (typeof piece === 'string') return escapeControls(piece)
    return hasColour
      ? styleText(piece[0], escapeControls(piece[1]), { validateStream: false })
      : escapeControls(piece[1])
  })
  return pieces.join('')
}

/** All that the commands print goes through here or the next two, so no child's text reaches a terminal raw. */
export function writeLine(stream: NodeJS.WriteStream, text: Text): void {
  aboveFooter(() => stream.write(`${render(stream, text)}\n`))
}

/** Shows these lines in place of the last ones, if stderr is a terminal. */
export function writeFooter(lines: Text[]): void {
  if (canRedraw()) setFooter(lines.map((line) => render(process.stderr, line)))
}

/** Prints an answer or a diff. It keeps CRLF line endings, without which a piped patch would not apply. */
export function writeText(text: string): void {
  const lines = text.split('\r\n').map(escapeControls)
  if (text !== '') process.stdout.write(lines.join('\r\n') + (text.endsWith('\n') ? '' : '\n'))
}

/** Prints a command's outcome for a person, or with `--json` for a script. */
export function print(options: { json?: boolean }, value: unknown, text: Text): void {
  writeLine(process.stdout, options.json ? JSON.stringify(value) : text)
}
