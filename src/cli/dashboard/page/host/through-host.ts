// Reaches the page's routes by calls of a tool, which the host passes on to its server.

import { APP_TOOL } from '../../../../runtime/contract/app-tools.ts'
import type { AppReply, PartHeader } from '../../../app/wire.ts'
import { RequestError, type Transport } from '../client.ts'
import { newId } from '../new-id.ts'
import { ask, host, type ToolResult, update } from './bridge.ts'

/** Each call passes through the host, and into its log. So the pace drops while nothing happens. */
const [BUSY_MS, QUIET_MS, STAYS_BUSY_MS] = [1000, 5000, 10_000]
const OUTDATED = 'This view is no longer connected. Ask in the conversation to be shown the agents again.'

const view = newId()
let busyAt = Date.now()

export function noteActivity(): void {
  busyAt = Date.now()
}

async function read(route: string, input: object): Promise<string> {
  const { key } = document.documentElement.dataset
  const { content, isError } = await ask<ToolResult>('tools/call', {
    name: APP_TOOL,
    arguments: { key, view, route, input },
  })
  const text = content?.[0]?.text ?? ''
  if (isError) throw text.startsWith('UNAUTHORIZED:') ? new RequestError(OUTDATED) : new Error(text)
  const end = text.indexOf('\n')
  const { next, isSuperseded }: PartHeader = JSON.parse(text.slice(0, end))
  if (isSuperseded !== host.isSuperseded) update({ isSuperseded })
  return text.slice(end + 1) + (next === undefined ? '' : await read('part', { id: next }))
}

export const throughHost: Transport = {
  async request(route, input, signal) {
    const aborted = new Promise<never>((_, reject) => signal?.addEventListener('abort', () => reject(signal.reason)))
    const reply: AppReply = JSON.parse(await Promise.race([read(route, input), aborted]))
    if ('error' in reply) throw new RequestError(reply.error.message, reply.error.code)
    return reply.value
  },
  isHidden: () => document.hidden || !host.isOnScreen,
  pollMs: () => (Date.now() - busyAt < STAYS_BUSY_MS ? BUSY_MS : QUIET_MS),
  // The first call may have to start the runtime.
  patienceMs: 10_000,
  whenGone:
    'The subagents’ server does not answer. If this lasts, check that it is switched on in this app’s settings, or restart the app.',
  whenSilent: (silent) => `The subagents’ server ${silent}. If this lasts, restart this app.`,
}
