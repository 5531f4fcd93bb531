import { stripVTControlCharacters } from 'node:util'
import { head } from '../../../runtime/util/text.ts'

/** Keeps the start and the end of a command's output, so that memory stays bounded however much it prints. */
export class OutputBuffer {
  private start = ''
  private end = ''
  private length = 0

  /** `print` is given each addition. */
  constructor(
    private readonly maxChars: number,
    public print?: (text: string) => void,
  ) {}

  add(text: string): void {
    this.print?.(text)
    this.length += text.length
    if (this.start.length < this.maxChars) this.start += text
    this.end = (this.end + text).slice(-this.maxChars)
  }

  get isEmpty(): boolean {
    return this.length === 0
  }

  clear(): void {
    this.start = ''
    this.end = ''
    this.length = 0
  }

  /** At most the last `maxChars` characters, after a line that says how many were left out. */
  tail(maxChars: number): string {
    if (this.length <= maxChars) return printable(this.start)
    const end = this.end.slice(-maxChars).replace(/^[\udc00-\udfff]/, '')
    return `[${this.length - end.length} earlier characters left out.]\n${printable(end)}`
  }

  /** At most `maxChars` characters, plus a line that says how many were left out. */
  text(maxChars: number): string {
    if (this.length <= maxChars) return printable(this.start)
    const half = Math.max(1, Math.floor(maxChars / 2))
    const start = head(this.start, half)
    const end = this.end.slice(-half).replace(/^[\udc00-\udfff]/, '')
    const omission = `[${this.length - start.length - end.length} characters left out. Filter the output, or send it to a file in $TMPDIR.]`
    return `${printable(start)}\n${omission}\n${printable(end)}`
  }
}

function printable(text: string): string {
  return stripVTControlCharacters(process.platform === 'win32' ? text.replaceAll('\r\n', '\n') : text)
    .replace(/[^\P{Cc}\t\n\r]/gu, '\ufffd')
    .trimEnd()
}
