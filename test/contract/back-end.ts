import type { SettingsInput } from '../../src/index.ts'
import type { FullReply, ModelRequest, Reply } from '../support/scripted-model.ts'
import { createWorld, type World } from '../support/world.ts'

export type Call = NonNullable<FullReply['calls']>[number]

/** What the contract suite must know of a provider. */
export interface BackEnd {
  provider: string
  /** Points the program at `world.model`. `env` is the host's. */
  setUp?(world: World): { settings?: SettingsInput; env?: Record<string, string> }
  /** What it cannot do, it must refuse. */
  can: {
    continue: boolean
    /** It takes a message into a running turn. */
    steer?: boolean
    /** False: a turn that the runtime's death cuts off ends as an error. */
    resume?: false
    /** A call to one of our tools that was cut off is made again, and takes effect once. */
    finishCalls?: boolean
    persona: boolean
    outputSchema: boolean
    /** It enforces our sandbox, and what was refused shows in `denied`. */
    sandbox: boolean
    usage: boolean
    changedFiles: boolean
  }
  /** A model to ask for, and its name in a request. Absent: asking for one is refused. */
  model?: { ask: string; seen: string }
  /** How its model calls one of our tools. Absent: it has none. */
  ourTool?(name: string, input: object): Call
  /** How its model creates a file at an absolute path. */
  writeFile(path: string, content: string): Call
  /** How its model runs a command. Absent: it has no shell. */
  shell?(command: string): Call
  /** How its model hands in a value. Default: our `structured_output`. */
  giveValue?(value: object): Reply
  /** A request that is no part of the conversation, as for a title. Default: one that offers no tools. */
  isAside?(request: ModelRequest): boolean
}

export type Step = Reply | ((results: string[], request: ModelRequest) => Reply | Promise<Reply>)

/** A prompt that makes the model act out the part of that name. */
export const cue = (part: string) => `Play <<${part}>>.`

export const calling = (...calls: Call[]): FullReply => ({ calls })

export const giving = (backEnd: BackEnd, value: object): Reply =>
  backEnd.giveValue?.(value) ?? (backEnd.ourTool ? calling(backEnd.ourTool('structured_output', value)) : '')

export const BACKGROUND = { run_in_background: true }
export const SCHEMA = { type: 'object', properties: { count: { type: 'integer' } }, required: ['count'] }
export const HANG = { text: 'so far', after: 'hang' } as const

/** Programs add user messages of their own, so the task is the last one with a cue in it. */
function sceneOf({ messages }: ModelRequest) {
  const cueIn = (text: string) => [...text.matchAll(/Play <<([\w-]+)>>/g)].at(-1)?.[1]
  const at = messages.findLastIndex(({ role, text }) => role === 'user' && cueIn(text))
  const results = messages.slice(at + 1).flatMap(({ role, text }) => (role === 'tool' ? [text] : []))
  return { part: cueIn(messages[at]?.text ?? '') ?? '', results }
}

export function wordsOf({ system, messages }: ModelRequest): string {
  return [system, ...messages.map(({ text }) => text)].join('\n')
}

export const timesIn = (request: ModelRequest | undefined, text: string) => wordsOf(request!).split(text).length - 1

/**
 * A host with the back ends set up, the first as the one under test. Each part is a list of replies, one for each
 * tool result so far; the last one repeats. A part that is not listed answers "did NAME".
 */
export async function stage(
  backEnds: BackEnd | BackEnd[],
  parts: Record<string, Step[]> = {},
  extra: { settings?: SettingsInput; env?: Record<string, string> } = {},
) {
  const all = [backEnds].flat()
  const played: { part: string; request: ModelRequest }[] = []
  const world = await createWorld({
    script(request) {
      if (all[0].isAside?.(request) ?? request.tools.length === 0) return 'aside'
      const { part, results } = sceneOf(request)
      played.push({ part, request })
      const steps = parts[part] ?? [`did ${part}`]
      const step = steps[Math.min(results.length, steps.length - 1)]
      return typeof step === 'function' ? step(results, request) : step
    },
  })
  const given = [...all.map((backEnd) => backEnd.setUp?.(world) ?? {}), extra]
  const merged = <Value>(values: (Value | undefined)[]): Value => Object.assign({}, ...values)
  const settings: SettingsInput = {
    ...merged(given.map((each) => each.settings)),
    providers: merged(given.map((each) => each.settings?.providers)),
  }
  world.setSettings(settings)
  Object.assign(world.env, merged(given.map((each) => each.env)))
  const host = await world.server()
  // A real program on a busy machine can outlast the defaults of both the server and the client.
  const call = async (name: string, args: object) => {
    let reply = await host.call(name, args)
    const awaited = (name === 'subagent' && !('run_in_background' in args)) || 'wait' in args
    while (awaited && !reply.isError && !reply.result && reply.notices.length === 0) {
      const { notices } = await host.call('wait_agent', { agent_ids: [reply.agent_id] })
      const result = notices.find((notice) => notice.source === 'subagent-settled')
      if (result) reply = { ...reply, result, isError: result.stop_reason !== 'completed' }
    }
    return reply
  }

  return {
    world,
    host,
    settings,
    played,
    requestsFor: (part: string) => played.flatMap((each) => (each.part === part ? [each.request] : [])),
    start: (part: string, options: object = {}) =>
      call('subagent', { provider: all[0].provider, prompt: cue(part), ...options }),
    send: (agent_id: string, part: string, options: object = { wait: true }) =>
      call('send_message', { agent_id, message: cue(part), ...options }),
    settlementOf: async (agent_id: string) => {
      for (;;) {
        const { notices, running, isError, text } = await host.call('wait_agent', { agent_ids: [agent_id] })
        if (isError) throw new Error(text)
        const settled = notices.findLast(
          (notice) => notice.source === 'subagent-settled' && notice.agent_id === agent_id,
        )
        if (settled?.source === 'subagent-settled' && running.length === 0) return settled
      }
    },
  }
}
