// What the readers of Gemini CLI and opencode share. Neither names its caller, so our hook or plugin adds an argument.
// A model can write that too, so it only says where to look: the conversation must then hold this very call.

import type * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { type Origin, ORIGIN_ARGUMENT } from '../../runtime/contract/origin.ts'

export interface AddingHost {
  program: string
  /** Its name for `setup`, and that of its provider. */
  provider: string
  addition: 'hook' | 'plugin'
}

/** Both hosts keep the argument in their record of a call. */
export function withoutOrigin(input: JsonObject): JsonObject {
  const { [ORIGIN_ARGUMENT]: _, ...own } = input
  return own
}

export function notFound({ program }: AddingHost, why: string): Refusal {
  return new Refusal('UNSUPPORTED_CAPABILITY', `The calling conversation of ${program} cannot be forked: ${why}`)
}

/** What the hook or the plugin added, and the digest of the call's own arguments. */
export function addedTo<Added>(origin: Origin, shape: z.ZodType<Added>, host: AddingHost): Added & { digest: string } {
  const added = shape.safeParse(origin.added).data
  if (added && origin.digest !== undefined) return { ...added, digest: origin.digest }
  throw notFound(
    host,
    `it says which one calls only through our ${host.addition}. The user runs "subagent-mcp setup ${host.provider} --write --hook", and restarts ${host.program}.`,
  )
}
