// Tells which call a line answered, where the line is too long to read.

const EDGE_CHARS = 200
const VERSION = String.raw`(?:,?"jsonrpc":"2\.0",?)?`
/** Servers write the id either before the result or after it. */
const ID_FIRST = new RegExp(String.raw`^\{${VERSION}"id":(\d+),${VERSION}"(?:result|error)"`)
const ID_LAST = new RegExp(String.raw`,"id":(\d+)${VERSION}\}$`)
const NOTIFICATION = new RegExp(String.raw`^\{${VERSION}"method"`)

/** Keeps the two ends of the line that is being read. */
export class LineEnds {
  private start = ''
  private end = ''
  length = 0

  /** Returns what `chunk` ends: the id of the call that it answers, or nothing if it is no answer, or `unknown`. */
  add(chunk: string): { answers?: number | 'unknown' } | undefined {
    const first = chunk.indexOf('\n')
    this.extend(first < 0 ? chunk : chunk.slice(0, first))
    if (first < 0) return undefined
    const [start = '', end = ''] = [this.start, this.end].map((text) => text.replace(/\s/g, ''))
    this.start = this.end = ''
    this.length = 0
    this.extend(chunk.slice(chunk.lastIndexOf('\n') + 1))
    if (NOTIFICATION.test(start) || !start.startsWith('{')) return {}
    const id = (ID_FIRST.exec(start) ?? ID_LAST.exec(end))?.[1]
    return { answers: id === undefined ? 'unknown' : Number(id) }
  }

  private extend(text: string): void {
    this.length += text.length
    this.start += text.slice(0, EDGE_CHARS - this.start.length)
    this.end = (this.end + text.slice(-EDGE_CHARS)).slice(-EDGE_CHARS)
  }
}
