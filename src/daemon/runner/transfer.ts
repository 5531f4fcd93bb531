// Writes values as JSON for another process of the same build. Functions and signals stay where they are, and the other
// side gets a stand-in.

import { isDeepStrictEqual } from 'node:util'
import { errnoOf, Refusal, RuntimeClosing, refusalIn } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { errnoIn, errorWith } from '../../runtime/util/errno.ts'
import { isRecord } from '../../runtime/util/is-record.ts'

const TAG = '\0'

export type Callable = (...args: unknown[]) => unknown

interface SentError {
  id: number
  name: string
  message: string
  stack?: string
  code?: string
  refusal?: Pick<Refusal, 'code' | 'detail'>
  isClosing: boolean
}

type Tagged =
  | ['undefined']
  | ['number', string]
  | ['set', unknown[]]
  | ['map' | 'object' | 'context', [string, unknown][]]
  | ['function' | 'returned', number]
  | ['error', SentError]
  | ['signal', SentSignal]

export interface SentSignal {
  id: number
  /** Present if it has aborted already. */
  reason?: [unknown]
}

interface Hooks {
  /** Calls a function of the other side. */
  call(id: number, args: unknown[]): unknown
  /** Nothing here refers to that side's function or error any more. */
  release(id: number): void
}

function isContext(value: Record<string, unknown>): boolean {
  return typeof value.server === 'string' && 'settingsFile' in value && 'env' in value
}

function errorFrom({ name, message, stack, code, refusal, isClosing }: SentError): Error {
  if (refusal) return isClosing ? new RuntimeClosing() : new Refusal(refusal.code, refusal.detail)
  return Object.assign(errorWith(code, message), { name, stack })
}

export class Transfer {
  /** The functions and errors for which the other side has a stand-in. */
  readonly lent = new Map<number, unknown>()
  private lastId = 0
  /** An error that goes back is the original again, so that its class still tells. */
  private readonly borrowedErrors = new WeakMap<Error, number>()
  private readonly contexts = new Map<string, Context>()
  private readonly collected = new FinalizationRegistry<number>((id) => this.hooks.release(id))

  constructor(private readonly hooks: Hooks) {}

  encode(value: unknown, sendSignal: (signal: AbortSignal) => SentSignal): string {
    return JSON.stringify(value, (_, each: unknown) => {
      const tagged = this.tag(each, sendSignal)
      return tagged ? { [TAG]: tagged } : each
    })
  }

  decode(json: string, receiveSignal: (sent: SentSignal) => AbortSignal): unknown {
    return JSON.parse(json, (_, each: unknown) =>
      isRecord(each) && TAG in each ? this.untag(each[TAG] as Tagged, receiveSignal) : each,
    )
  }

  private lend(value: unknown): number {
    this.lent.set(++this.lastId, value)
    return this.lastId
  }

  private tag(value: unknown, sendSignal: (signal: AbortSignal) => SentSignal): Tagged | undefined {
    if (value === undefined) return ['undefined']
    if (typeof value === 'number' && !Number.isFinite(value)) return ['number', String(value)]
    if (typeof value === 'function') return ['function', this.lend(value)]
    if (!isRecord(value)) return undefined
    if (value instanceof Set) return ['set', [...value]]
    if (value instanceof Map) return ['map', [...value]]
    if (value instanceof AbortSignal) return ['signal', sendSignal(value)]
    if (value instanceof Error) return this.tagError(value)
    // A model's JSON may have any key.
    if (TAG in value) return ['object', Object.entries(value)]
    return isContext(value) ? ['context', Object.entries(value)] : undefined
  }

  private tagError(error: Error): Tagged {
    const borrowed = this.borrowedErrors.get(error)
    if (borrowed !== undefined) return ['returned', borrowed]
    const { name, message, stack } = error
    const found = refusalIn(error)
    const refusal = found && { code: found.code, detail: found.detail }
    const isClosing = error instanceof RuntimeClosing
    const code = errnoIn(error) || errnoOf(error)
    return ['error', { id: this.lend(error), name, message, stack, code, refusal, isClosing }]
  }

  private untag([kind, value]: Tagged, receiveSignal: (sent: SentSignal) => AbortSignal): unknown {
    switch (kind) {
      case 'undefined':
        return undefined
      case 'number':
        return Number(value)
      case 'set':
        return new Set(value)
      case 'map':
        return new Map(value)
      case 'object':
        return Object.fromEntries(value)
      case 'context':
        return this.known(Object.fromEntries(value) as Context)
      case 'signal':
        return receiveSignal(value)
      case 'returned':
        return this.lent.get(value)
      case 'function': {
        const standIn: Callable = (...args) => this.hooks.call(value, args)
        this.collected.register(standIn, value)
        return standIn
      }
      case 'error': {
        const error = errorFrom(value)
        this.borrowedErrors.set(error, value.id)
        this.collected.register(error, value.id)
        return error
      }
    }
  }

  /** Much is cached by the identity of a context, so an equal one must be the same object. */
  private known(context: Context): Context {
    const last = this.contexts.get(context.server)
    if (last && isDeepStrictEqual(last, context)) return last
    this.contexts.set(context.server, context)
    return context
  }
}
