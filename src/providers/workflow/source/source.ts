// Turns a script, as it was written or saved, into code for the VM. Every line keeps its number.

import { Refusal } from '../../../runtime/contract/errors.ts'
import { SCOPED_NAMES } from '../guest/api.ts'
import { MAX_SCRIPT_BYTES } from '../limits.ts'
import type { Code } from '../sandbox/machine.ts'
import { faultInBody } from './parse.ts'
import { explain } from './syntax-error.ts'
import { THROW_MARK, withMarkedThrows } from './throws.ts'

export interface Source {
  body: string
  /** Where the value of `export const meta` begins. */
  metaAt?: number
}

const FENCED = /^(\s*)(`{3,}|~{3,})[\w ]*(\n.*\n)[ \t]*\2$/s

function normalized(source: string): string {
  const text = source.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n')
  const [, before = '', , inside = text] = FENCED.exec(text.trimEnd()) ?? []
  return before + inside.replace(/^(\n?)#!/, '$1//')
}

/** Throws a `Refusal` for a script that is too large or does not parse. */
export async function readSource(source: string): Promise<Source> {
  if (Buffer.byteLength(source) > MAX_SCRIPT_BYTES)
    throw new Refusal('LIMIT_EXCEEDED', 'The script is over 512 KB. Pass its data in args, or have agents read files.')
  let body = normalized(source)
  let fault = await faultInBody(body)
  let metaAt: number | undefined
  // Only the parser can tell the keyword from the same word in a prompt.
  const exported = fault && /^export(\s+(?:const|let|var)\s+meta\s*=)/.exec(body.slice(fault.offset))
  if (fault && exported) {
    metaAt = fault.offset + exported[0].length
    body = `${body.slice(0, fault.offset)}      ${exported[1]}${body.slice(metaAt)}`
    fault = await faultInBody(body)
  }
  if (fault) throw new Refusal('INVALID_ARGUMENT', await explain(body, fault))
  return { body, metaAt }
}

/** `name` is that of a nested workflow. Throws as `readSource` does. */
export async function codeOf(source: string, name?: string): Promise<Code> {
  const body = await withMarkedThrows((await readSource(source)).body)
  return {
    text: `(function ({ ${SCOPED_NAMES} }, ${THROW_MARK}) { return async function () { 'use strict';${body}\n}})`,
    name: name === undefined ? 'script' : `script ${JSON.stringify(name)}`,
  }
}
