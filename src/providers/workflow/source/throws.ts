// Gives a line to a thrown value that is no `Error`, by passing it through `Values.mark`.

import { faultIn } from './parse.ts'

/** The name under which a body has `mark`. */
export const THROW_MARK = '$$thrown'

const THROW = /(?<![\w$#.])throw(?![\w$])(?!\s+new\s+\w*Error\b)/g
/** As long as `throw`. It is an error as a statement, and harmless in a string, a comment or a property's name. */
const PROBE = 'enum '
/** Each real `throw` costs a parse. Those past this many characters of parsing stay as they are. */
const MAX_PARSED = 2_000_000

export async function withMarkedThrows(body: string): Promise<string> {
  const candidates = new Set([...body.matchAll(THROW)].map(({ index }) => index))
  const keywords = new Set<number>()
  for (let parsed = 0; candidates.size > 0 && parsed < MAX_PARSED; parsed += body.length + 1000) {
    const fault = await faultIn(body.replace(THROW, (word, at: number) => (candidates.has(at) ? PROBE : word)))
    if (!fault || !candidates.delete(fault.offset)) break
    keywords.add(fault.offset)
  }
  return body.replace(THROW, (word, at: number) => (keywords.has(at) ? `throw ${THROW_MARK}().value =` : word))
}
