// Turns a script, as it was written or saved, into code for the VM. Every line keeps its number.

import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { SCOPED_NAMES } from './guest/api.ts'
import { LIMITS, MAX_SCRIPT_BYTES } from './limits.ts'
import type { Code, Operations } from './sandbox/machine.ts'
import { askAnyThread } from './sandbox/pool.ts'

type ParseFault = NonNullable<Awaited<ReturnType<Operations['parse']>>>
/** `offset` is where the parser stopped, in the body. */
type Fault = ParseFault & { offset: number }

export interface Source {
  body: string
  /** Where the value of `export const meta` begins. */
  metaAt?: number
}

export interface Meta {
  name?: string
  description?: string
  phases?: string[]
}

type Wrapper = [open: string, close: string]
/** Only `,` or `}` may follow a method, and neither may follow a declaration. So no text can break out of both. */
const AS_METHOD: Wrapper = [`({ async f() { 'use strict';`, '\n}})']
const AS_DECLARATION: Wrapper = [`async function f() { 'use strict';`, '\n}']

/** Each costs a parse. */
const MAX_EXPORTS = 50
const MAX_BRACES_TRIED = 5
const META_CPU_SECONDS = 1

const FENCED = /^(\s*)(`{3,}|~{3,})[\w ]*(\n.*\n)[ \t]*\2$/s
const TYPESCRIPT =
  /\b(interface|enum)\s+\w+|\btype\s+\w+(<.*>)?\s*=|\b(as|satisfies)\s+(const|any|string|number|[A-Z]\w*)\b|\b(const|let|var)\s+\w+\s*:|[\w)?]\s*:\s*(string|number|boolean|any|unknown|void|[A-Z][a-z]\w*)(\[\]|<.*>)?\s*[,)={]|\w<\w[\w, [\]]*>\(|[\w)\]]![.;)]/
const ADVICE: [RegExp, string][] = [
  [/^\s*import\b|\bimport\.meta\b/, 'A workflow has no modules. Remove the import: agent() and the rest are globals.'],
  [
    /^\s*export\b/,
    "A script is a function's body: put the code at the top level, return its value, and export only meta.",
  ],
  [/^\s*(```|~~~)/, 'Give only the code, without Markdown around it.'],
  [TYPESCRIPT, 'If that is TypeScript, remove the types: a script is plain JavaScript.'],
]

function normalized(source: string): string {
  const text = source.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n')
  const [, before = '', , inside = text] = FENCED.exec(text.trimEnd()) ?? []
  return before + inside.replace(/^(\n?)#!/, '$1//')
}

const lineAt = (text: string, offset: number): number => text.slice(0, offset).split('\n').length

async function faultIn(body: string, [open, close]: Wrapper): Promise<Fault | undefined> {
  const text = open + body + close
  const fault = await askAnyThread('parse', { text }, LIMITS.cpuSeconds)
  if (fault?.line === undefined) return fault && { ...fault, offset: 0 }
  const lines = text.split('\n', fault.line)
  const inLine = Buffer.from(lines.pop() ?? '').toString('utf8', 0, (fault.column ?? 1) - 1)
  return { ...fault, offset: [...lines, inLine].join('\n').length - open.length }
}

/** The parser stops only at what follows a `}` too many, which may be lines later. */
async function strayBrace(body: string, before: number): Promise<number | undefined> {
  let at = Math.min(before, body.length)
  for (let tried = 0; tried < MAX_BRACES_TRIED && at > 0; tried++) {
    at = body.lastIndexOf('}', at - 1)
    if (at >= 0 && !(await faultIn(body.slice(0, at + 1), [AS_METHOD[0], '})']))) return at
  }
  return undefined
}

async function explain(body: string, fault: Fault): Promise<string> {
  const lines = body.split('\n')
  const at = (line: number | undefined, cause: string): string => {
    if (line === undefined) return `The script cannot be parsed: ${ellipsize(cause, 200)}. Correct it.`
    const text = (lines[line - 1] ?? '').trim().slice(0, 1000)
    const advice = ADVICE.find(([pattern]) => pattern.test(text))?.[1] ?? 'Correct it.'
    const shown = JSON.stringify(ellipsize(oneLine(text), 120))
    return `The script has a syntax error at line ${line}: ${ellipsize(oneLine(cause), 200)}, in ${shown}. ${advice}`
  }
  const stray = await strayBrace(body, fault.offset)
  if (stray !== undefined) return at(lineAt(body, stray), 'this } closes nothing')
  const { clearer } = fault
  // V8 may go further into the script than QuickJS, or stop at an unclosed string's end.
  const { line, message } = clearer?.line !== undefined && clearer.line <= (fault.line ?? Infinity) ? clearer : fault
  if (line === undefined || line <= lines.length) return at(line, message)
  return at(lineAt(body, body.trimEnd().length), 'it ends here, with a bracket or an expression still open')
}

/** Throws a `Refusal` for a script that is too large or does not parse. */
export async function readSource(source: string): Promise<Source> {
  if (Buffer.byteLength(source) > MAX_SCRIPT_BYTES)
    throw new Refusal('LIMIT_EXCEEDED', 'The script is over 512 KB. Pass its data in args, or have agents read files.')
  let body = normalized(source)
  let metaAt: number | undefined
  for (let exported = 0; ; exported++) {
    const fault = (await faultIn(body, AS_METHOD)) ?? (await faultIn(body, AS_DECLARATION))
    if (!fault) return { body, metaAt }
    // Only the parser can tell the keyword from the same word in a prompt.
    const rest = body.slice(fault.offset)
    if (exported === MAX_EXPORTS || !/^export\s+(const|let|var|async|function|class)\b/.test(rest))
      throw new Refusal('INVALID_ARGUMENT', await explain(body, fault))
    const meta = /^export\s+\w+\s+meta\s*=/.exec(rest)
    if (meta) metaAt = fault.offset + meta[0].length
    body = body.slice(0, fault.offset) + rest.replace('export', '      ')
  }
}

/** `name` is that of a nested workflow. */
export function codeOf({ body }: Source, name?: string): Code {
  return {
    text: `(function ({ ${SCOPED_NAMES} }) { return async function () { 'use strict';${body}\n}})`,
    name: name === undefined ? 'script' : `script ${JSON.stringify(name)}`,
  }
}

const text = (length: number): z.ZodType<string> => z.string().transform((each) => ellipsize(oneLine(each), length))
const title = text(LIMITS.titleChars)
const meta = z.object({
  name: title.optional().catch(undefined),
  description: text(500).optional().catch(undefined),
  phases: z
    .array(z.union([title, z.object({ title }).transform((phase) => phase.title)]))
    .max(100)
    .optional()
    .catch(undefined),
})

/** Runs nothing but that one expression. It only labels a run, so what is no literal of the right shape is left out. */
export async function metaOf({ body, metaAt }: Source): Promise<Meta> {
  if (metaAt === undefined) return {}
  const found = `(async function () { return globalThis.found = ${body.slice(metaAt)}\n})()`
  const request = { text: `${found}; JSON.stringify(found).slice(0, 1e6)`, memoryBytes: LIMITS.memoryBytes }
  const json = await askAnyThread('evaluate', request, META_CPU_SECONDS).catch(() => undefined)
  return meta.safeParse(parseJson(json ?? '')).data ?? {}
}
