// Asks a provider to prepare a child, and checks what it returns.

import * as z from 'zod'
import { describeIssues, Refusal } from '../contract/errors.ts'
import type { Delegation, Prepared, Provider } from '../contract/provider.ts'
import type { Effort, Mode } from '../contract/settings.ts'

const preparedShape = z.object({
  model: z.string().optional(),
  data: z.record(z.string(), z.unknown()).optional(),
  notes: z.array(z.string()).optional(),
})

export function unsupported(provider: Provider, option: string): Refusal {
  return new Refusal(
    'UNSUPPORTED_CAPABILITY',
    `The provider "${provider.name}" does not support ${option}. Leave that out, or choose another provider.`,
  )
}

/** What a plugin prepares goes into the log, where a wrong shape would make the session unreadable. */
function checkPrepared(provider: Provider, given: Prepared): Prepared {
  const { data, error } = preparedShape.safeParse(given)
  if (data) return data
  throw new Refusal(
    'BAD_CONFIG',
    `The provider "${provider.name}" prepared something other than plain data (${describeIssues(error)}). Mend it, or choose another provider.`,
  )
}

async function prepareIn(
  provider: Provider,
  delegation: Delegation,
  asked: Mode | undefined,
): Promise<Prepared & { mode: Mode }> {
  if (asked !== 'one-shot' && provider.prepareContinuable && ((await provider.canContinue?.(delegation)) ?? true)) {
    return { ...checkPrepared(provider, await provider.prepareContinuable(delegation)), mode: 'continuable' }
  }
  if (asked === 'continuable') throw unsupported(provider, 'mode "continuable"')
  return { ...checkPrepared(provider, await provider.prepare(delegation)), mode: 'one-shot' }
}

/**
 * `wished` is the effort of a named agent or of a fork's source. Unlike the call's own it refuses nothing, since those
 * may run on any provider.
 */
export async function prepare(
  provider: Provider,
  delegation: Delegation,
  { mode, wished }: { mode: Mode | undefined; wished: Effort | undefined },
): Promise<Prepared & { mode: Mode; effort?: Effort }> {
  const { effort } = delegation
  if (effort !== undefined || wished === undefined) return { ...(await prepareIn(provider, delegation, mode)), effort }
  try {
    if (provider.capabilities.effort)
      return { ...(await prepareIn(provider, { ...delegation, effort: wished }, mode)), effort: wished }
  } catch (error) {
    if (!(error instanceof Refusal && error.code === 'UNSUPPORTED_CAPABILITY')) throw error
  }
  const prepared = await prepareIn(provider, delegation, mode)
  const note = `It was meant to have the effort "${wished}", which "${provider.name}" cannot set.`
  return { ...prepared, notes: [...(prepared.notes ?? []), note] }
}
