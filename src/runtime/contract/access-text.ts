// A request for access in words, for the person who answers it.
import { ellipsize, oneLine } from '../util/text.ts'
import { inQuotes, unmistakable } from '../util/visible.ts'

type Asked = { write?: string; domain?: string }

/** `target` is never shortened, since it is what a grant would open. */
export function describeAccess({ write, domain = '' }: Asked): { action: string; target: string } {
  return write === undefined
    ? { action: 'reach the domain', target: unmistakable(domain) }
    : { action: 'read and write in the folder', target: unmistakable(write) }
}

/** A reason or a label, which a model wrote. */
export function quoteWords(words: string, most = Infinity): string {
  return inQuotes(ellipsize(oneLine(words), most))
}

export function howToAnswer(requestId: string): string {
  return `"subagent-mcp approve ${requestId}" or "subagent-mcp deny ${requestId}"`
}
