import type { Limits } from '../limits.ts'
import type { Body, Channel } from './channel.ts'
import type { Values } from './values.ts'

/** The names that a body takes from `api`. The rest are the same for every script, and are only globals. */
export const SCOPED_NAMES = 'args, agent, subagent, send_message, land_agent, sendMessage, landAgent, phase, workflow'

/**
 * Installs the API, and gives the function that runs the outermost script. It runs in the VM, sent as text, so it can
 * use nothing around it.
 */
export function makeApi(channel: Channel, values: Values, limits: Limits): (body: Body, args: unknown) => unknown {
  type Stage = (previous: unknown, item: unknown, index: number) => unknown
  const { ask, say } = channel
  const isObject = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null

  function listOf(name: string, items: unknown): unknown[] {
    if (isObject(items) && Symbol.iterator in items) return [...(items as Iterable<unknown>)]
    const fix = items instanceof Promise ? 'a promise. Await it first' : values.show(items).slice(0, 100)
    throw new TypeError(`${name}() takes a list first, and was given ${fix}.`)
  }

  /** One error for all the items of a call, to place a rejection that has no line of its own. */
  function nullOnThrow(): (error: unknown) => null {
    const site = new Error()
    return (error) => {
      channel.caught(error, site)
      return null
    }
  }

  async function parallel(tasks: unknown, ...more: unknown[]): Promise<unknown[]> {
    const list = listOf('parallel', tasks)
    // What `condition && task` leaves is no mistake.
    const isTask = (task: unknown): boolean => !task || typeof task === 'function' || task instanceof Promise
    if (more.length > 0 || !list.every(isTask))
      throw new TypeError('parallel() takes one list of functions, as in parallel(items.map((x) => () => agent(x))).')
    const failed = nullOnThrow()
    const run = async (task: unknown): Promise<unknown> => {
      try {
        return await (typeof task === 'function' ? task() : task || null)
      } catch (error) {
        return failed(error)
      }
    }
    return Promise.all(list.map(run))
  }

  async function pipeline(items: unknown, ...stages: Stage[]): Promise<unknown[]> {
    const list = listOf('pipeline', items)
    if (!stages.every((stage) => typeof stage === 'function'))
      throw new TypeError('pipeline() takes a function for each stage, as in pipeline(items, (x) => agent(x), next).')
    const failed = nullOnThrow()
    const run = async (item: unknown, index: number): Promise<unknown> => {
      try {
        let result = await item
        for (const stage of stages) if (result !== null) result = await stage(result, item, index)
        return result
      } catch (error) {
        return failed(error)
      }
    }
    return Promise.all(list.map(run))
  }

  const log = (...parts: unknown[]): void => say('log', parts.map((part) => values.show(part)).join(' '))

  /** `names` are those of the nested workflows that lead to it. */
  function scopedApi(args: unknown, names: string[], outerPhase?: string): object {
    const titled = (title: unknown): string => [...names, values.show(title)].join(': ').slice(0, limits.titleChars)
    let current = outerPhase

    async function call(name: Parameters<Channel['ask']>[0], given: object, options: unknown): Promise<unknown> {
      if (options !== undefined && options !== null && (!isObject(options) || Array.isArray(options)))
        throw new TypeError(`${name}() takes its options as an object. As a callback, write (x) => ${name}(x).`)
      const { phase, ...rest } = (options ?? {}) as Record<string, unknown>
      return ask(name, given, rest, phase === undefined || phase === null || phase === '' ? current : titled(phase))
    }

    const send_message = (agent: unknown, message: unknown, options: unknown): Promise<unknown> =>
      call('send_message', { agent_id: agent, message }, options)
    const land_agent = (agent: unknown, options: unknown): Promise<unknown> =>
      call('land_agent', { agent_id: agent }, options)
    return {
      args,
      agent: (prompt: unknown, options: unknown) => call('agent', { prompt }, options),
      subagent: (prompt: unknown, options: unknown) => call('subagent', { prompt }, options),
      send_message,
      land_agent,
      sendMessage: send_message,
      landAgent: land_agent,
      phase(title: unknown, ...more: unknown[]): void {
        if (title === undefined || more.some((each) => typeof each === 'function'))
          throw new TypeError("phase() takes only a title, for the calls that follow it, as in phase('Review').")
        current = titled(title)
        say('phase', current)
      },
      async workflow(name: unknown, given: unknown): Promise<unknown> {
        if (names.length >= limits.nesting)
          throw new RangeError(`workflow() is nested over ${limits.nesting} deep: ${names.join(', ')}. Use a loop.`)
        const phase = current
        const body = (await ask('workflow', { name }, {})) as Body
        return body(scopedApi(given, [...names, String(name)], phase), values.mark)()
      },
    }
  }

  Object.assign(globalThis, {
    parallel,
    pipeline,
    log,
    console: { log, info: log, warn: log, error: log, debug: log },
    glob: async (pattern: unknown, where: unknown) =>
      ask('glob', { pattern }, isObject(where) ? where : { path: where }),
    // A run has no target for tokens. Its limits are in money and agents, and the runtime holds it to them.
    budget: Object.freeze({ total: null, spent: channel.spent, remaining: () => Infinity }),
  })

  return (body, args) => {
    const api = scopedApi(args, [])
    Object.assign(globalThis, api)
    return body(api, values.mark)()
  }
}
