import { randomUUID } from 'node:crypto'
import type { Provider } from '../../runtime/contract/provider.ts'
import { type CheckLimits, type Finding, runCheck } from './check.ts'
import type { ScratchRuntime } from './plugins.ts'

const PROMPT = 'Reply with the one word "ok". Use no tool.'

/** Runs one tiny one-shot child. Closing the scratch runtime stops it and deletes its log. */
export function checkWithRequest(
  limits: CheckLimits,
  { runtime, context }: ScratchRuntime,
  provider: Provider,
): Promise<Finding> {
  const tools = provider.capabilities.toolFilter ? [] : undefined
  const request = { prompt: PROMPT, label: 'doctor', provider: provider.name, tools, callId: randomUUID() }
  const timeoutFix = `Try it with "subagent-mcp run --provider ${provider.name} hello"`
  return runCheck(limits, { check: `spend ${provider.name}`, timeoutFix }, async (signal) => {
    const service = runtime.rootService(context)
    const { agentId, messageId } = await service.start({ ...request, mode: 'one-shot', sandbox: 'read-only' }, signal)
    const { stop_reason, diagnostic, model, usage } = (await service.outcome({ agentId, messageId })).settlement
    if (stop_reason !== 'completed')
      throw new Error(
        diagnostic ?? `It ended as ${stop_reason}. Try it with "subagent-mcp run", or choose another model.`,
      )
    const cost = usage ? `, for ${usage.input_tokens} tokens in and ${usage.output_tokens} out` : ''
    return { status: 'ok', message: `${model ?? 'It'} answered${cost}.` }
  })
}
