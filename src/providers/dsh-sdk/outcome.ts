// Turns the reason why DeepSeek Harness ended a turn into our outcome, with a fix for each known failure.

import * as z from 'zod'
import type { Outcome } from '../../runtime/contract/provider.ts'

export const reason = z.object({
  kind: z.string(),
  error: z.object({ message: z.string(), code: z.string().optional() }).optional().catch(undefined),
})

export function outcomeOf({ kind, error }: z.infer<typeof reason>, provider: string): Outcome {
  if (kind === 'completed' || kind === 'max-tokens' || kind === 'aborted') return { stopReason: kind }
  if (kind === 'blocked')
    return { stopReason: 'refusal', diagnostic: 'A plugin of DeepSeek Harness blocked the turn. Check its profile.' }
  if (error?.code === 'CONTENT_FILTER') return { stopReason: 'refusal' }
  const cause = error?.message.replace(/\.$/, '') ?? `its turn ended as ${JSON.stringify(kind)}`
  return { stopReason: 'error', diagnostic: `DeepSeek Harness failed: ${cause}. ${fixOf(error?.code ?? '', provider)}` }
}

function fixOf(code: string, provider: string): string {
  if (/AUTH|CREDENTIAL/.test(code))
    return `Give it a valid key: name DEEPSEEK_API_KEY in providers.${provider}.passEnv in the settings.`
  if (code === 'CONTEXT_WINDOW_EXCEEDED') return 'Its context is full: start a new agent with a shorter task.'
  if (code === 'QUOTA') return 'Add credit to its account, and try again.'
  return 'Try again; if it repeats, check dsh and its model in a terminal.'
}
