import type { Limits } from '../limits.ts'
import type { Asked, FromGuest, Guest, ToGuest } from './messages.ts'
import type { Values } from './values.ts'

/** A script's body. It is given the names that a nested script has for itself. */
export type Body = (api: object, mark: Values['mark']) => () => Promise<unknown>

/** How the API reaches the runtime. */
export interface Channel {
  ask: (name: Asked['name'], given: object, options: object, phase?: string) => Promise<unknown>
  say: (type: 'log' | 'phase', text: string) => void
  /** Counts a throw that became null. `site` gives the line if the thrown value has none. */
  caught: (error: unknown, site: Error) => void
  /** The output tokens of the results so far. */
  spent: () => number
}

/** Keeps a script's open calls, and says how it ended. It runs in the VM, sent as text, so it can use nothing around it. */
export function makeGuest(
  emit: (json: string) => void,
  values: Values,
  limits: Limits,
  install: (channel: Channel) => (body: Body, args: unknown) => unknown,
): Guest {
  const { parse, stringify } = JSON
  const { toJson, whereOf, describe } = values
  /** `site` is made at the call, for its line. */
  const open = new Map<number, { resolve: (value: unknown) => void; reject: (error: Error) => void; site: Error }>()
  const callOf = new WeakMap<object, number>()
  const unhandled = new Map<unknown, unknown>()
  let [asked, tokens, failures, logRoom] = [0, 0, 0, limits.logChars]
  /** As JSON. It is sent once no job is left. */
  let ending: string | undefined

  const send = (message: FromGuest): void => emit(stringify(message))
  const megabytes = (chars: number): string => `${chars / 2 ** 20} MB`
  const cut = (text: string): string =>
    text.length <= limits.lineChars ? text : `${text.slice(0, limits.lineChars - 401)}…${text.slice(-400)}`

  function fail(stopReason: 'error' | 'limit', diagnostic: string): void {
    ending ??= stringify({ type: 'failed', stopReason, diagnostic: cut(diagnostic) } satisfies FromGuest)
  }

  function count(what: string, error: unknown, site?: Error): void {
    const text = `${what}${whereOf(error) || whereOf(site)}: ${describe(error)}`
    if (++failures <= limits.caught) send({ type: 'caught', text: cut(text), id: callOf.get(error as object) })
    else fail('limit', `Over ${limits.caught} of the script's tasks threw. Mend the cause. ${text}`)
  }

  /** A settlement, or a landing's outcome, stands for its agent. */
  function withIds(fields: object): object {
    const idOf = (key: string, value: { agent_id?: unknown } | null | undefined): unknown =>
      /^(agent_id$|base|fork)/i.test(key) && typeof value?.agent_id === 'string' ? value.agent_id : value
    return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, idOf(key, value)]))
  }

  const run = install({
    ask(name, given, options, phase) {
      const id = asked++
      const fields = `"given":${toJson(withIds(given), name)},"options":${toJson(withIds(options), 'options')}`
      if (fields.length > limits.callChars)
        throw new RangeError(`${name}() was given over ${megabytes(limits.callChars)}. Name files instead.`)
      const site = new Error()
      const result = new Promise((resolve, reject) => open.set(id, { resolve, reject, site }))
      emit(`${stringify({ type: 'call', id, name, phase }).slice(0, -1)},${fields}}`)
      return result
    },
    say(type, whole) {
      if (logRoom < 0) return
      const text = cut(whole)
      logRoom -= text.length + 100
      if (logRoom >= 0) send({ type, text })
      else send({ type: 'log', text: `The script has logged ${megabytes(limits.logChars)}, so the rest is left out.` })
    },
    caught: (error, site) => count('A task threw', error, site),
    spent: () => tokens,
  })

  async function start(body: Body, args: unknown): Promise<void> {
    let value: unknown
    try {
      value = await run(body, args)
    } catch (error) {
      return fail('error', `The script threw${whereOf(error)}: ${describe(error)}`)
    }
    try {
      const json: string | undefined = toJson(value, 'value')
      if (json === undefined) ending ??= '{"type":"returned"}'
      else if (json.length <= limits.valueChars) ending ??= `{"type":"returned","value":${json}}`
      else fail('limit', `The script's value is over ${megabytes(limits.valueChars)} as JSON. Return less of it.`)
    } catch (error) {
      fail('error', `The script's value cannot be returned. ${describe(error)}`)
    }
  }

  function settle(result: Extract<ToGuest, { type: 'result' }>, body: unknown): void {
    const call = open.get(result.id)
    if (!call) return
    open.delete(result.id)
    tokens += result.tokens ?? 0
    if (result.error === undefined) return call.resolve(body ?? result.value)
    callOf.set(call.site, result.id)
    call.reject(Object.assign(call.site, { message: result.error }))
  }

  return {
    receive(json, body) {
      const message: ToGuest = parse(json)
      if (message.type === 'start') void start(body as Body, message.args)
      else if (message.type === 'result') settle(message, body)
      else {
        const thrown = [...unhandled.values()].slice(0, 1)
        const fix = thrown.map((error) => `Nothing handled this throw${whereOf(error)}: ${describe(error)}`)[0]
        const cause = 'The script waits for a promise that can never settle: none of its calls is under way.'
        fail('error', `${cause} ${fix ?? 'Check that each new Promise() is resolved on every path.'}`)
      }
    },
    track(promise, reason, isHandled) {
      if (isHandled) unhandled.delete(promise)
      else unhandled.set(promise, reason)
    },
    rest() {
      if (ending === undefined) return
      // Not sooner: a script may await a call long after it was refused.
      for (const reason of new Set(unhandled.values())) count('Nothing handled a throw', reason)
      emit(ending)
    },
  }
}
