import { readdirSync } from 'node:fs'
import { expect } from 'vitest'
import type { Launch, Notice, Outcome, Provider, Settlement, SubagentRuntime, Turn } from '../../src/index.ts'
import { deferred } from '../../src/runtime/util/deferred.ts'
import type { ModelRequest, Reply } from '../support/scripted-model.ts'
import { createWorld } from '../support/world.ts'

export interface HeldTurn {
  launch: Launch
  turn: Turn
  finish: (outcome?: string | Outcome) => void
  /** Calls one of the child's real tools, and marks the notices on its result read. */
  call(
    name: string,
    input?: object,
  ): Promise<{ text: string; isError?: boolean; agent_id: string } & Record<string, unknown>>
}

/**
 * An external provider that the test works by hand. A message that starts with "hold" is held until the test
 * finishes it or the turn is stopped, and one that starts with "stubborn" ignores the stop too. Any other is echoed.
 */
export function puppet(name = 'puppet') {
  const slots = new Map<string, ReturnType<typeof deferred<HeldTurn>>>()
  const slot = (message: string) => slots.get(message) ?? slots.set(message, deferred()).get(message)!
  const self = {
    /** What each turn was given, in order. */
    inputs: [] as string[],
    launches: [] as Launch[],
    closed: [] as string[],
    onClose: async (_id: string): Promise<void> => {},
    held: (message: string) => slot(message).promise,
  }
  const run = (launch: Launch, turn: Turn) =>
    new Promise<Outcome>((resolve) => {
      const input = turn.input ?? ''
      self.inputs.push(input)
      const message = input.split('\n\n').at(-1) ?? ''
      const finish: HeldTurn['finish'] = (outcome = 'done') =>
        resolve(typeof outcome === 'string' ? { stopReason: 'completed', output: outcome } : outcome)
      if (!/^(hold|stubborn)/.test(message)) return finish(message.startsWith('[subagent-') ? 'heard' : message)
      if (message.startsWith('hold')) turn.signal.addEventListener('abort', () => finish({ stopReason: 'aborted' }))
      const call: HeldTurn['call'] = async (tool, args = {}) => {
        const found = launch.tools().find((each) => each.name === tool)!
        const result = await found.call(args, { signal: turn.signal })
        result.sent?.(true)
        return { agent_id: '', ...result.structured, text: result.text, isError: result.isError }
      }
      slot(message).resolve({ launch, turn, finish, call })
    })
  const provider: Provider = {
    name,
    description: 'Worked by the test.',
    capabilities: { outputSchema: true, depthLimit: true, toolFilter: true, persona: true },
    prepare: () => ({}),
    prepareContinuable: () => ({}),
    driver: {
      name,
      canGrant: true,
      open(launch) {
        self.launches.push(launch)
        return {
          run: (turn) => run(launch, turn),
          close: () => self.onClose(launch.id).then(() => void self.closed.push(launch.id)),
        }
      },
    },
  }
  return Object.assign(self, { provider })
}

export function settlements(notices: Notice[]): Settlement[] {
  return notices.filter((notice) => notice.source === 'subagent-settled')
}

export function refusal(code: string, ...words: string[]) {
  const mentions = words.map((word) => `(?=.*${word.replace(/[^\w\s]/g, '\\$&')})`).join('')
  return { code, message: expect.stringMatching(new RegExp(`^${mentions}`, 's')) }
}

/** A model's reply that calls one tool. */
export function calling(name: string, input: object = {}) {
  return { calls: [{ name, input }] }
}

/** A script in which each task takes its steps in order, and then answers with its tool results. */
export function plays(steps: Record<string, Reply[]>) {
  return ({ input, results }: ModelRequest) => steps[input]?.[results.length] ?? (results.join('\n') || `re: ${input}`)
}

/** A world with the library running in it. Without a `script`, the puppet is the default provider. */
export async function stage(options: Parameters<typeof createWorld>[0] = {}) {
  const defaults = options.script ? {} : { provider: 'puppet' }
  const world = await createWorld({ ...options, settings: { ...defaults, ...options.settings } })
  const hand = puppet()
  const events: string[] = []
  const open = async (given?: Parameters<typeof world.runtime>[0]) => {
    const runtime = await world.runtime(given)
    runtime.registerProvider(hand.provider)
    runtime.on('subagent/start', ({ id }) => events.push(`start ${id}`))
    runtime.on('subagent/end', ({ id }) => events.push(`end ${id}`))
    return runtime
  }
  const self = {
    world,
    puppet: hand,
    /** "start ID" and "end ID", in order. */
    events,
    runtime: await open(),
    setSettings: (settings: Parameters<typeof world.setSettings>[0]) => world.setSettings({ ...defaults, ...settings }),
    async restart(given?: Parameters<typeof world.runtime>[0]) {
      await self.runtime.close()
      self.runtime = await open(given)
    },
    async begin(prompt: string, more: Partial<Parameters<SubagentRuntime['start']>[0]> = {}) {
      return (await self.runtime.startContinuable({ prompt, ...more })).id
    },
    /** Starts a puppet and returns its turn, held. */
    async hold(name: string, more: Partial<Parameters<SubagentRuntime['start']>[0]> = {}) {
      const message = name.startsWith('stubborn') ? name : `hold ${name}`
      const id = await self.begin(message, { provider: 'puppet', ...more })
      return { id, ...(await hand.held(message)) }
    },
    /** Its latest settlement, once it has settled. */
    async settled(id: string): Promise<Settlement> {
      for (;;) {
        const found = settlements(await self.runtime.wait([id])).findLast(({ agent_id }) => agent_id === id)
        if (found && (await self.status(id)) !== 'running') return found
      }
    },
    async run(prompt: string, more: Partial<Parameters<SubagentRuntime['start']>[0]> = {}) {
      return self.settled(await self.begin(prompt, more))
    },
    async ask(id: string, message: string) {
      await self.runtime.followup(id, message)
      return self.settled(id)
    },
    async status(id: string) {
      const row = (await self.runtime.listDescendants()).find(({ agent_id }) => agent_id === id)
      return row && 'status' in row ? row.status : undefined
    },
    until: (id: string, status: string) => expect.poll(() => self.status(id), { interval: 2 }).toBe(status),
    logged: <Type extends ReturnType<typeof world.events>[number]['type']>(id: string, type: Type) =>
      world.events(id).filter((event): event is Extract<typeof event, { type: Type }> => event.type === type),
    expectNothingCreated() {
      const files = readdirSync(world.dataDir, { recursive: true, encoding: 'utf8' })
      expect(files.filter((name) => name.includes('sa_'))).toEqual([])
      expect([events, hand.launches, world.model.requests]).toEqual([[], [], []])
    },
  }
  return self
}

export type Stage = Awaited<ReturnType<typeof stage>>
