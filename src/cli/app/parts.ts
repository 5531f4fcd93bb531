// Cuts a long reply into parts, since Claude Desktop replaces a result of about 150,000 characters with a file's name.
import { randomUUID } from 'node:crypto'
import { head } from '../../runtime/util/text.ts'

/** Quoted in the result, a part may be twice as long. */
const PART_CHARS = 60_000
/** A view that is closed does not fetch the rest. The oldest makes room. */
const MOST_KEPT = 16

export interface Part {
  text: string
  next?: string
}

export class Parts {
  private readonly rests = new Map<string, string>()

  first(whole: string): Part {
    const text = head(whole, PART_CHARS)
    if (text.length === whole.length) return { text }
    const next = randomUUID()
    this.rests.set(next, whole.slice(text.length))
    for (const id of [...this.rests.keys()].slice(0, -MOST_KEPT)) this.rests.delete(id)
    return { text, next }
  }

  take(id: string): Part | undefined {
    const rest = this.rests.get(id)
    this.rests.delete(id)
    return rest === undefined ? undefined : this.first(rest)
  }
}
