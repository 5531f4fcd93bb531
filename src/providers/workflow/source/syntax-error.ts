// Says where a script stops parsing, and what its writer most likely did.

import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import { AS_METHOD, type Fault, faultIn } from './parse.ts'

/** Each costs a parse. */
const MAX_BRACES_TRIED = 5

const TYPESCRIPT = [
  /\b(interface|enum)\s+\w+|\btype\s+\w+(<.*>)?\s*=/,
  /\b(as|satisfies)\s+(const|any|string|number|[A-Z]\w*)\b/,
  /\b(const|let|var)\s+\w+\s*:/,
  /[\w)?}\]]:\s*(string|number|boolean|any|unknown|void|[A-Z][a-z]\w*)(\[\]|<.*>)?\s*[,)={]/,
  /\w<.+>\(|[\w)\]]![.;)]/,
]

function adviceOn(line: string, body: string): string {
  if (/^(```|~~~)/m.test(body)) return 'Give only the code, without Markdown around it.'
  if (/^import\b|\bimport\.meta\b/.test(line))
    return 'A workflow has no modules. Remove the import: agent() and the rest are globals.'
  if (/^export\b(?! const meta:)/.test(line))
    return "A script is a function's body: put the code at the top level, return its value, and export only meta."
  if (!body.includes('\n') && /[;{}(,]\\n/.test(line)) return 'If its line breaks are escaped twice, escape them once.'
  if (TYPESCRIPT.some((sign) => sign.test(line)))
    return 'If that is TypeScript, remove the types: a script is plain JavaScript.'
  return 'Correct it.'
}

const lineAt = (text: string, offset: number): number => text.slice(0, offset).split('\n').length

/** The parser stops only at what follows a `}` too many, which may be lines later. */
async function strayBrace(body: string, before: number): Promise<number | undefined> {
  let at = Math.min(before, body.length)
  for (let tried = 0; tried < MAX_BRACES_TRIED && at > 0; tried++) {
    at = body.lastIndexOf('}', at - 1)
    if (at >= 0 && !(await faultIn(body.slice(0, at + 1), [AS_METHOD[0], '})']))) return at
  }
  return undefined
}

export async function explain(body: string, fault: Fault): Promise<string> {
  const lines = body.split('\n')
  const at = (line: number | undefined, cause: string): string => {
    if (line === undefined) return `The script cannot be parsed: ${ellipsize(cause, 200)}. Correct it.`
    const text = (lines[line - 1] ?? '').trim().slice(0, 1000)
    const advice = adviceOn(text, body)
    const shown = JSON.stringify(ellipsize(oneLine(text), 120))
    return `The script has a syntax error at line ${line}: ${ellipsize(oneLine(cause), 200)}, in ${shown}. ${advice}`
  }
  const stray = await strayBrace(body, fault.offset)
  if (stray !== undefined) return at(lineAt(body, stray), 'this } closes nothing')
  const { clearer } = fault
  // QuickJS notices some errors only at the next token, and gives a regular expression's no line.
  const { line, message } = clearer?.line !== undefined && clearer.line <= (fault.line ?? Infinity) ? clearer : fault
  if (line === undefined || line <= lines.length) return at(line, message)
  return at(lineAt(body, body.trimEnd().length), 'it ends here, with a bracket or an expression still open')
}
