// A few lines at the bottom of a terminal that are drawn anew in place, below all that is printed.

const ERASE_BELOW = '\r\x1b[J'
/** The terminal then cuts a long line, whatever its characters' widths. */
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h']

let lines: string[] = []
let holds = 0

export function canRedraw(): boolean {
  return process.stderr.isTTY && process.env.TERM !== 'dumb'
}

function erase(): void {
  if (lines.length > 0 && holds === 0) process.stderr.write(ERASE_BELOW)
}

/** The cursor goes back to its top, so nothing needs counting when it is erased. */
function draw(): void {
  if (lines.length > 0 && holds === 0)
    process.stderr.write(`${WRAP_OFF}${lines.map((line) => `\n${line}`).join('')}${WRAP_ON}\r\x1b[${lines.length}A`)
}

/** Runs what prints whole lines. */
export function aboveFooter(print: () => void): void {
  erase()
  print()
  draw()
}

/** Each line is escaped already, and has no line break. */
export function setFooter(next: string[]): void {
  if (next.join('\n') !== lines.join('\n')) aboveFooter(() => (lines = next))
}

/** Keeps it away while a person types, until the result is called. */
export function hideFooter(): () => void {
  aboveFooter(() => (holds += 1))
  return () => aboveFooter(() => (holds -= 1))
}
