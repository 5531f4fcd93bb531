import { hash } from 'node:crypto'
import * as z from 'zod'
import { ifPossible } from '../util/if-possible.ts'
import { sortedJson } from '../util/sorted-json.ts'
import { ORIGIN_ARGUMENT } from './origin-names.ts'

export { ORIGIN_ARGUMENT }

const fields = z.record(z.string(), z.unknown())

/** Who made a call over MCP, as the client put it. Only the code for that program knows what the fields mean. */
export const origin = z.object({
  /** Its `clientInfo.name`. */
  client: z.string().optional(),
  /** The call's `_meta`, without the protocol's own keys. */
  meta: fields.optional(),
  /** The value of `ORIGIN_ARGUMENT`. */
  added: fields.optional(),
  /** The `digestOf` the call's arguments, by which it is found in a transcript. */
  digest: z.string().optional(),
  /** The client did not start this server, whose environment therefore says nothing of the client's. */
  isOverHttp: z.boolean().optional(),
})
export type Origin = z.infer<typeof origin>

/** The same whatever the order of keys, and with or without `ORIGIN_ARGUMENT`. */
export function digestOf(input: Record<string, unknown>): string {
  return hash('sha256', sortedJson({ ...input, [ORIGIN_ARGUMENT]: undefined }))
}

/** The digest is made when it is first read, since only a call that may start a fork passes its origin on. */
export function withDigest(known: Omit<Origin, 'digest'>, input: Record<string, unknown>): Origin {
  let digest: string | undefined
  return {
    ...known,
    get digest() {
      // Arguments that are nested too deeply have none, and are the tool's to refuse.
      return (digest ??= ifPossible(() => digestOf(input)))
    },
  }
}
