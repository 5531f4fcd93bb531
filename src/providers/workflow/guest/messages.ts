// What passes between a script's VM and the runtime, as JSON. The script can change every built-in that the VM's side
// uses, so nothing that comes out is trusted.

import * as z from 'zod'

const asked = z.object({
  type: z.literal('call'),
  id: z.int(),
  /** The function that the script called, and the arguments that it gave. */
  name: z.enum(['agent', 'subagent', 'send_message', 'land_agent', 'glob', 'workflow']),
  given: z.record(z.string(), z.unknown()),
  options: z.record(z.string(), z.unknown()),
  phase: z.string().optional(),
})
export type Asked = z.infer<typeof asked>

export const fromGuest = z.discriminatedUnion('type', [
  asked,
  /** `id` is the call whose error was caught. */
  z.object({ type: z.enum(['phase', 'log', 'caught']), text: z.string(), id: z.int().optional() }),
  z.object({ type: z.literal('returned'), value: z.unknown().optional() }),
  z.object({ type: z.literal('failed'), stopReason: z.enum(['error', 'limit']), diagnostic: z.string() }),
])
export type FromGuest = z.infer<typeof fromGuest>

/** A start, and the result of a `workflow` call, come with a script's body. */
export type ToGuest =
  | { type: 'start'; args: unknown }
  | { type: 'result'; id: number; value?: unknown; error?: string; tokens?: number }
  /** Nothing is under way, so nothing can wake it. */
  | { type: 'stuck' }

/** What the thread calls in the VM. */
export interface Guest {
  receive(json: string, body?: () => unknown): void
  /** A promise was rejected with no handler, or has got one since. */
  track(promise: unknown, reason: unknown, isHandled: boolean): void
  /** No job is left to run. */
  rest(): void
}
