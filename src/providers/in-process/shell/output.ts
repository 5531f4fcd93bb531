import { stripVTControlCharacters } from 'node:util'
import { head } from '../../../runtime/util/text.ts'

/** Both ends of what a command prints. It never holds more than `room` characters and one chunk. */
export class Output {
  private start = ''
  private end = ''
  private length = 0

  constructor(private readonly room: number) {}

  add(text: string): void {
    this.length += text.length
    if (this.start.length < this.room) this.start += text
    this.end = (this.end + text).slice(-this.room)
  }

  /** At most `room` characters, and a line that says what was left out. */
  text(room: number): string {
    if (this.length <= room) return plain(this.start)
    const half = Math.max(1, Math.floor(room / 2))
    const start = head(this.start, half)
    const end = this.end.slice(-half).replace(/^[\udc00-\udfff]/, '')
    const cut = `[${this.length - start.length - end.length} characters left out. Filter the output, or send it to a file in $TMPDIR.]`
    return `${plain(start)}\n${cut}\n${plain(end)}`
  }
}

function plain(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/[^\P{Cc}\t\n\r]/gu, '\ufffd')
    .trimEnd()
}
