// Turns Claude Code's result into a turn's outcome, with a fix for each known failure.

import { orWithoutTerminal } from '../../runtime/contract/extension-form.ts'
import type { Launch, Outcome } from '../../runtime/contract/provider.ts'
import type { Result } from './messages.ts'

const CUT_OFF = ['max_tokens', 'model_context_window_exceeded']
const CONTEXT_FULL = ['prompt_too_long', 'blocking_limit', 'rapid_refill_breaker']

export function lacksConversation({ errors }: Result): boolean {
  return errors.some((error) => error.startsWith('No conversation found'))
}

/**
 * `apiError` is Claude Code's code for an error from the model's API. A result after such an error still has the
 * subtype `success`.
 */
export function outcomeOf(result: Result, apiError: string | undefined, launch: Launch): Outcome {
  const { subtype, is_error, stop_reason, terminal_reason = 'completed' } = result
  if (stop_reason === 'refusal') return { stopReason: 'refusal' }
  if (CUT_OFF.includes(stop_reason) || apiError === 'max_output_tokens') return { stopReason: 'max-tokens' }
  if (subtype === 'success' && !is_error && terminal_reason === 'completed') return { stopReason: 'completed' }

  const reported = [is_error ? result.result : '', ...result.errors].filter(Boolean).join(' ')
  const cause = reported || `it ended the turn as ${subtype}, ${terminal_reason}`
  if (lacksConversation(result)) {
    const diagnostic = `NOT_RESUMABLE: Claude Code no longer has this conversation (${cause}). Start a new agent, or restore the CLAUDE_CONFIG_DIR that it ran with.`
    return { stopReason: 'error', diagnostic }
  }
  return failure(cause, CONTEXT_FULL.includes(terminal_reason) ? 'context_full' : apiError, launch)
}

export function failure(cause: string, apiError: string | undefined, launch: Launch): Outcome {
  return { stopReason: 'error', diagnostic: `Claude Code failed. ${fixOf(apiError, launch)} The cause: ${cause}` }
}

function fixOf(apiError: string | undefined, { descriptor, context }: Launch): string {
  switch (apiError) {
    case 'context_full':
      return 'Its context is full: start a new agent with a shorter task.'
    case 'authentication_failed':
    case 'oauth_org_not_allowed':
      return `Log in with "claude auth login", or to spend an API key add "passEnv": ["ANTHROPIC_API_KEY"] to providers.${descriptor.provider} in ${context.settingsFile}. Then send a message to go on.${orWithoutTerminal(context.env)}`
    case 'cloud_credential_error':
      return `Renew its cloud credentials. Variables that hold them reach it only if providers.${descriptor.provider}.passEnv in ${context.settingsFile} names them. Then send a message to go on.`
    case 'account_on_hold':
    case 'verification_required':
    case 'billing_error':
    case 'rate_limit':
      return 'Check the plan or credit of its account, or wait. Then send a message to go on.'
    case 'model_not_found':
      return 'Send a message with a model that its account has, such as "sonnet".'
    // The codes are an open set, which grows with Claude Code's releases.
    case undefined:
    default:
      return 'Send a message to try again.'
  }
}
