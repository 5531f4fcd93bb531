// Turns the end of a Codex turn into our outcome, with a fix for each known failure.

import * as z from 'zod'
import { orWithoutTerminal, settingsPlace } from '../../runtime/contract/extension-form.ts'
import type { Launch, Outcome } from '../../runtime/contract/provider.ts'

export const LOG_IN = 'Run "codex login", then send a message to go on.'

export const endedTurn = z.object({
  status: z.string(),
  error: z
    .object({ message: z.string(), codexErrorInfo: z.unknown().optional(), additionalDetails: z.string().nullish() })
    .nullish(),
})

export function outcomeOf({ status, error }: z.infer<typeof endedTurn>, launch: Launch): Outcome {
  if (!error && status === 'completed') return { stopReason: 'completed' }
  if (!error && status === 'interrupted') return { stopReason: 'aborted' }
  if (!error)
    return { stopReason: 'error', diagnostic: `Codex ended the turn as "${status}". Send a message to go on.` }

  const cause = [error.message, error.additionalDetails].filter(Boolean).join(' ')
  const errorInfo = JSON.stringify(error.codexErrorInfo ?? '')
  // Codex has no code for these two.
  if (/reason: max_output_tokens/.test(cause)) return { stopReason: 'max-tokens' }
  if (/reason: content_filter/.test(cause)) return { stopReason: 'refusal' }
  if (/^"(cyber|bio|misalignment)Policy/.test(errorInfo))
    return { stopReason: 'refusal', diagnostic: `Rephrase the task, or use another model. Codex says: ${cause}` }
  // The fix comes first, because a long diagnostic is truncated.
  return { stopReason: 'error', diagnostic: `The turn failed. ${fixOf(errorInfo, cause, launch)} Codex says: ${cause}` }
}

function fixOf(errorInfo: string, cause: string, { descriptor, context }: Launch): string {
  if (/Missing environment variable/.test(cause))
    return `A key reaches Codex only if providers.${descriptor.provider}.passEnv in ${settingsPlace(context)} names it.`
  if (/unauthorized|:401\b/.test(errorInfo) || /status 401/.test(cause))
    return `Its login or key was not accepted. ${LOG_IN}${orWithoutTerminal(context.env)}`
  if (/contextWindowExceeded/.test(errorInfo)) return 'Its context is full: start a new agent with a shorter task.'
  if (/modelNotFound/.test(errorInfo)) return 'Send a message with a model that Codex offers.'
  if (/sessionBudgetExceeded/.test(errorInfo))
    return "It has spent its budget: start a new agent, or raise that in Codex's configuration."
  if (/tooManyDenials/.test(errorInfo))
    return 'Too many of its actions were refused: give it a task that fits its sandbox.'
  if (/inferenceHookDenied/.test(errorInfo))
    return 'A hook refused its request: ask whoever manages this Codex account.'
  if (/SpendLimitExceeded/.test(errorInfo))
    return 'Raise the spending limit of the account, then send a message to go on.'
  if (/LimitExceeded/.test(errorInfo)) return 'Wait until the limit of the account lifts, then send a message to go on.'
  return 'Send a message to try again.'
}
