import type { Socket } from 'node:net'
import * as z from 'zod'
import { vocabulary } from './vocabulary.ts'

// One JSON object per line. Every release must understand `hello`, `welcome`, `stop` and `bye` as they are here.

/**
 * Raise it when a runtime could send what a server of the last release would misread. Each side then
 * translates for the older one, as in `protocol-1.ts`. New calls, arguments and settings need no new number.
 */
export const PROTOCOL = 2
/** Absent in protocol 1. */
const protocol = z.int().optional()

/** Room for a 4 MB prompt and persona, however many escapes they need. */
export const MAX_FRAME_CHARS = 64 * 1024 * 1024

/** `builtAt` orders two builds of one version. `entry` is the bin from which an older runtime can launch this one. */
export const release = z.object({ version: z.string(), builtAt: z.number(), entry: z.string().optional() })
export type Release = z.infer<typeof release>

export function isSameRelease(a: Release, b: Release): boolean {
  return a.version === b.version && a.builtAt === b.builtAt
}

export function isNewer(a: Release, b: Release): boolean {
  const compare = (x = '', y = ''): number => x.localeCompare(y, 'en', { numeric: true })
  const [[numberA, tagA], [numberB, tagB]] = [a.version.split(/-(.+)/), b.version.split(/-(.+)/)]
  // 1.0.0 comes after 1.0.0-beta.
  return (
    (compare(numberA, numberB) || Number(!tagA) - Number(!tagB) || compare(tagA, tagB) || a.builtAt - b.builtAt) > 0
  )
}

/** `rights` are its `exact` process rights. */
const runnerHello = z.object({ rights: z.string(), release })
export type RunnerHello = z.infer<typeof runnerHello>

/** With no `failure`, the runner was accepted or died in silence. */
const runnerLaunch = z.object({ failure: z.string().optional(), hasNoNode: z.boolean().optional() })
export type RunnerLaunch = z.infer<typeof runnerLaunch>

export const clientFrame = z.discriminatedUnion('type', [
  /** With no release it asks no older runtime to leave. */
  z.object({
    type: z.literal('hello'),
    secret: z.string(),
    release: release.optional(),
    runner: runnerHello.optional(),
    protocol,
  }),
  z.object({ type: z.literal('call'), id: z.int(), method: z.string(), request: z.unknown() }),
  z.object({ type: z.literal('cancel'), id: z.int() }),
  z.object({ type: z.literal('stop') }),
  runnerLaunch.extend({ type: z.literal('launched'), id: z.int() }),
])
export type ClientFrame = z.infer<typeof clientFrame>

const welcome = z.object({
  type: z.literal('welcome'),
  version: z.string(),
  pid: z.int(),
  embedded: z.boolean(),
  agents: z.int(),
  protocol,
  vocabulary: vocabulary.optional(),
})
export type Welcome = z.infer<typeof welcome>

export const runtimeFrame = z.discriminatedUnion('type', [
  welcome,
  z.object({ type: z.literal('reply'), id: z.int(), value: z.unknown() }),
  z.object({
    type: z.literal('refusal'),
    /** With no id, the connection itself is refused. */
    id: z.int().optional(),
    code: z.string(),
    detail: z.string(),
    /** The runtime is closing, and the next one will take the call. */
    retry: z.boolean().optional(),
  }),
  /** Asks for a runner with the client's rights. Only a client whose context names those gets this. */
  z.object({ type: z.literal('launch'), id: z.int(), entry: z.string() }),
  /** The runtime is leaving with nothing live, so nobody needs to start another until the next call. */
  z.object({ type: z.literal('bye') }),
])
export type RuntimeFrame = z.infer<typeof runtimeFrame>

/** A code that its reader does not know, from a plugin or a newer release, moves into the text. */
export function withKnownCode<Code extends string>(
  { code, detail }: { code: string; detail: string },
  codes: readonly Code[],
): { code: Code | 'UNAVAILABLE'; detail: string } {
  const known = codes.find((each) => each === code)
  return known ? { code: known, detail } : { code: 'UNAVAILABLE', detail: `${code}: ${detail}` }
}

export function writeFrame(socket: Socket, frame: RuntimeFrame | ClientFrame): boolean {
  return !socket.writable || socket.write(`${JSON.stringify(frame)}\n`)
}
