import { mkdirSync } from 'node:fs'
import http from 'node:http'
import https from 'node:https'
import { afterEach, beforeEach, vi } from 'vitest'
import { clock } from '../../src/providers/in-process/models/retry/clock.ts'
import { SilenceWatch } from '../../src/providers/in-process/models/retry/silence.ts'
import { inProcessProviders } from '../../src/providers/in-process/providers.ts'
import { DESCRIPTOR_VERSION, type Entry, type Event, FORMAT } from '../../src/runtime/contract/events.ts'
import { EXAMPLE_MODEL } from '../../src/runtime/contract/example-model.ts'
import type { Start } from '../../src/runtime/library-calls.ts'
import type { Settlement } from '../../src/runtime/contract/notice.ts'
import type { Tool } from '../../src/runtime/contract/provider.ts'
import { Runtime } from '../../src/runtime/runtime.ts'
import { type Context, type SettingsInput, settings } from '../../src/runtime/contract/settings.ts'
import { stampEvents } from '../../src/runtime/store/format.ts'
import { Store, workspaceKeyOf } from '../../src/runtime/store/store.ts'
import { RunningTurn } from '../../src/runtime/engine/turn.ts'
import type { Script } from '../support/scripted-model.ts'
import { createWorld, type World } from '../support/world.ts'

// A mistake in resolving a base URL must fail here, not reach a vendor.
beforeEach(() => {
  for (const client of [http, https]) {
    const { request } = client
    vi.spyOn(client, 'request').mockImplementation((url, ...rest) => {
      if (new URL(url).hostname !== '127.0.0.1') throw new Error(`Not loopback: ${url}`)
      return request(url, ...rest)
    })
  }
})

/** How long each wait for the model would have been, in milliseconds. They take no real time. */
export const waits: number[] = []
beforeEach(() => {
  waits.length = 0
  vi.spyOn(clock, 'now').mockImplementation(() => waits.reduce((sum, ms) => sum + ms, 0))
  vi.spyOn(clock, 'sleep').mockImplementation(async (ms) => void waits.push(ms))
})

export function useRealClock() {
  vi.mocked(clock.now).mockRestore()
  vi.mocked(clock.sleep).mockRestore()
}

afterEach(() => {
  vi.unstubAllGlobals()
  vi.unstubAllEnvs()
  vi.restoreAllMocks()
})

export const [spawn, fork] = inProcessProviders()

/** One model for each adapter. */
export const MODELS = [
  EXAMPLE_MODEL,
  'openai/gpt-5',
  'google/gemini-3-pro',
  'deepseek/deepseek-v4-flash',
  'compatible/lab/some-model',
]

export function contextOf(given: SettingsInput, env: Record<string, string> = {}, workspace = '/workspace'): Context {
  return {
    server: 'test',
    workspace,
    dataDir: '/data',
    env,
    settings: settings.parse(given),
    settingsFile: '/config/config.json',
    depth: 0,
    notes: [],
  }
}

export function envFor(url: string) {
  const prefixes = ['ANTHROPIC', 'OPENAI', 'GEMINI', 'DEEPSEEK', 'OPENROUTER', 'OLLAMA', 'SUBAGENT']
  return Object.fromEntries(
    prefixes.flatMap((prefix) => [
      [`${prefix}_BASE_URL`, url],
      [`${prefix}_API_KEY`, 'dummy-key'],
    ]),
  )
}

export function tool(name: string, call: Tool['call'], readOnly = true): Tool {
  return { name, description: `Does ${name}.`, inputSchema: { type: 'object', properties: {} }, readOnly, call }
}

/** Has a method of the real runtime call `wrap` for the rest of the test, with the method as its first argument. */
export function around(owner, name: string, wrap) {
  owner[name].mockRestore?.()
  const real = owner[name]
  vi.spyOn(owner, name).mockImplementation(function (...all) {
    return wrap(real.bind(this), ...all)
  })
}

interface Options {
  model?: string
  env?: (url: string) => Record<string, string>
  endpoints?: (url: string) => SettingsInput['endpoints']
  settings?: SettingsInput
  start?: Omit<Start, 'prompt'>
  /** Added to the child's own by a setup. */
  tools?: Tool[]
  /** What a runtime that was killed left in the log. Its last turn is still open. */
  crashed?: Entry[]
}

function leaveLog(world: World, model: string, entries: Entry[]) {
  const { workspace, dataDir } = world
  const id = 'sa_0000000000'
  // A turn goes on only if the server that began it comes back.
  const server = 'survivor'
  around(Runtime.prototype, 'connect', (connect, context) => connect({ ...context, server }))
  const turns = entries.flatMap((entry, index): Event[] => {
    if (entry.type !== 'input') return [entry]
    const message: Event[] = [
      { type: 'message', id: `msg_${index}`, text: entry.text, server },
      { type: 'turn-started', messageId: `msg_${index}` },
    ]
    return index === 0 ? message : [{ type: 'turn-ended', stopReason: 'completed' }, ...message]
  })
  const provider = { provider: 'spawn', driver: 'model-loop', model }
  const events: Event[] = [
    { type: 'header', format: FORMAT, id, workspace, ancestors: [], depth: 1 },
    {
      type: 'descriptor',
      version: DESCRIPTOR_VERSION,
      mode: 'continuable',
      label: 'test',
      cwd: workspace,
      ...provider,
    },
    { type: 'rights', source: 'delegation', sandbox: 'workspace-write' },
    ...turns,
  ]
  mkdirSync(dataDir, { recursive: true, mode: 0o700 })
  new Store(dataDir).create({ workspaceKey: workspaceKeyOf(workspace), id }, stampEvents(events, 0, Date.now()))
  return id
}

/** One child of a real runtime, against a scripted model. It starts with its first `run`. */
export async function startChild(script: Script, options: Options = {}) {
  const { model = 'compatible/m', env = envFor, tools = [], crashed } = options
  const world = await createWorld({ script })
  const { url, requests } = world.model
  world.setSettings({ endpoints: options.endpoints?.(url), ...options.settings })
  const id = crashed && leaveLog(world, model, crashed)
  const runtime = await world.runtime({ env: { SUBAGENT_MODEL: model, ...env(url) } })
  const withdraw = runtime.registerContinuableSetup(() => ({ tools }))

  const child = {
    world,
    runtime,
    id,
    requests,
    cwd: world.workspace,
    withdraw,
    /** The answer text that has streamed in. */
    streamed: '',
    /** Requests that hold a slot or queue for one. */
    slots: 0,
    log: () => world.events(child.id),
    facts: (type: Event['type']) => child.log().filter((each) => each.type === type),
    interrupt: () => runtime.interrupt(child.id),
    async send(prompt: string) {
      if (child.id) await runtime.followup(child.id, prompt)
      else child.id = (await runtime.startContinuable({ prompt, ...options.start })).id
    },
    async settled(id = child.id) {
      const notices = await runtime.wait([id])
      return notices.findLast(({ source }) => source === 'subagent-settled') as Settlement
    },
    /** Each is a cold resume, since the child settles in between. With no input, takes up the open turn. */
    async run(input?: string) {
      if (input !== undefined) await child.send(input)
      const { stop_reason: stopReason, diagnostic } = await child.settled()
      return { stopReason, diagnostic }
    },
  }
  around(SilenceWatch.prototype, 'heard', (heard, text) => {
    child.streamed += text ?? ''
    heard(text)
  })
  around(RunningTurn.prototype, 'queued', (queued, request) => {
    child.slots++
    return queued(request).finally(() => child.slots--)
  })
  return child
}
