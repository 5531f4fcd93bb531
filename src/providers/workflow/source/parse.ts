// Asks QuickJS whether a text is a function's body.

import { LIMITS } from '../limits.ts'
import type { Operations } from '../sandbox/machine.ts'
import { askAnyThread } from '../sandbox/pool.ts'

/** `offset` is where the parser stopped, in the body. */
export type Fault = NonNullable<Awaited<ReturnType<Operations['parse']>>> & { offset: number }

type Wrapper = [open: string, close: string]
export const AS_METHOD: Wrapper = [`({ async f() { 'use strict';`, '\n}})']
const AS_DECLARATION: Wrapper = [`async function f() { 'use strict';`, '\n}']

export async function faultIn(body: string, [open, close] = AS_METHOD): Promise<Fault | undefined> {
  const text = open + body + close
  const fault = await askAnyThread('parse', { text }, LIMITS.cpuSeconds)
  if (fault?.line === undefined) return fault && { ...fault, offset: 0 }
  const lines = text.split('\n', fault.line)
  const inLine = Buffer.from(lines.pop() ?? '').toString('utf8', 0, (fault.column ?? 1) - 1)
  return { ...fault, offset: [...lines, inLine].join('\n').length - open.length }
}

/** Only `,` or `}` may follow a method, and neither may follow a declaration. So no text can break out of both. */
export async function faultInBody(body: string): Promise<Fault | undefined> {
  return (await faultIn(body, AS_METHOD)) ?? faultIn(body, AS_DECLARATION)
}
