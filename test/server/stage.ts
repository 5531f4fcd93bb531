import { expect } from 'vitest'
import type { SettingsInput } from '../../src/index.ts'
import { gate } from '../support/gate.ts'
import type { McpHost, Reply } from '../support/mcp-host.ts'
import type { Script } from '../support/scripted-model.ts'
import { createWorld } from '../support/world.ts'

type Options = {
  script?: Script
  settings?: SettingsInput
  server?: Parameters<Awaited<ReturnType<typeof createWorld>>['server']>[0]
}

/**
 * The built server on a runtime in this process. The model answers "re: INPUT" unless a script is given, and
 * stops at each step of an input that is held.
 */
export async function createStage({ script = ({ input }) => `re: ${input}`, settings, server }: Options = {}) {
  const gates = new Map<string, ReturnType<typeof gate>>()
  const world = await createWorld({
    settings,
    async script(request) {
      await gates.get(`${request.results.length} ${request.input}`)?.pass()
      return script(request)
    },
  })
  const runtime = await world.runtime()
  const ends: string[] = []
  runtime.on('subagent/end', ({ id }) => void ends.push(id))
  const host = await world.server(server)
  /** Holds the model's answer to `input` after `step` tool results. */
  const hold = (input: string, step = 0) => {
    const held = gate()
    gates.set(`${step} ${input}`, held)
    return held
  }
  const start = async (prompt: string, more: object = {}, by = host) => {
    const reply = await by.call('subagent', { prompt, run_in_background: true, ...more })
    expect(reply.isError, reply.text).toBe(false)
    return reply.agent_id
  }
  /** Without a tool call, which would carry the notices. */
  const settled = (id: string, times = 1) => expect.poll(() => ends.filter((each) => each === id).length).toBe(times)
  /** Children that have all settled, with none of their notices read. */
  const unread = async (prompts: string[], more: object = {}, by = host) => {
    const held = prompts.map((prompt) => hold(prompt))
    const ids: string[] = []
    for (const prompt of prompts) ids.push(await start(prompt, more, by))
    for (const each of held) each.open()
    for (const id of ids) await settled(id)
    return ids
  }
  return { world, runtime, host, hold, start, settled, unread }
}

/** Resolves once the call says that it is waiting. */
export async function pending(host: Pick<McpHost, 'call'>, name: string, args: object = {}) {
  const controller = new AbortController()
  const waiting = gate()
  const progress: string[] = []
  const reply = host.call(name, args, {
    signal: controller.signal,
    onprogress({ message = '' }) {
      progress.push(message)
      void waiting.pass()
    },
  })
  reply.catch(() => {})
  await Promise.race([waiting.reached, reply])
  return { reply, progress, cancel: () => controller.abort() }
}

export function expectWithin(reply: Pick<Reply, 'text' | 'structured'>, chars: number) {
  expect(reply.text.length).toBeLessThanOrEqual(chars)
  expect(JSON.stringify(reply.structured).length).toBeLessThanOrEqual(chars)
}

/** Every page of a call, each checked against `chars`. */
export async function pagesOf(host: McpHost, name: string, args: object, chars: number) {
  const pages: Reply[] = []
  do {
    const page = await host.call(name, { ...args, cursor: pages.at(-1)?.next_cursor })
    expectWithin(page, chars)
    if (page.next_cursor) expect(page.text).toContain(`cursor "${page.next_cursor}"`)
    pages.push(page)
  } while (pages.at(-1)?.next_cursor)
  return pages
}

export async function readAll(host: McpHost, args: object, chars: number) {
  return (await pagesOf(host, 'read_agent', args, chars)).map((page) => page.structured.text).join('')
}

export const outputs = ({ notices }: Reply) => notices.map(({ output }) => output)

export const reporting = (...texts: string[]) => ({
  calls: texts.map((output) => ({ name: 'report', input: { output } })),
})
