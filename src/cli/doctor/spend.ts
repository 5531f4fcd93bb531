import { randomUUID } from 'node:crypto'
import type { Provider } from '../../runtime/contract/provider.ts'
import { type Bounds, type Finding, runCheck } from './check.ts'
import type { Trial } from './plugins.ts'

const PROMPT = 'Reply with the one word "ok". Use no tool.'

/** One tiny one-shot in the trial's runtime, which stops it and takes its log along when it closes. */
export function spendOn(bounds: Bounds, { runtime, context }: Trial, provider: Provider): Promise<Finding> {
  const tools = provider.capabilities.toolFilter ? [] : undefined
  const request = { prompt: PROMPT, label: 'doctor', provider: provider.name, tools, callId: randomUUID() }
  const ifSilent = `Try it with "subagent-mcp run --provider ${provider.name} hello"`
  return runCheck(bounds, { check: `spend ${provider.name}`, ifSilent }, async (signal) => {
    const service = runtime.rootService(context)
    const { agentId } = await service.start({ ...request, mode: 'one-shot', sandbox: 'read-only' }, signal)
    const { stop_reason, diagnostic, model, usage } = await runtime.settlementOf(context, agentId)
    if (stop_reason !== 'completed')
      throw new Error(
        diagnostic ?? `It ended as ${stop_reason}. Try it with "subagent-mcp run", or choose another model.`,
      )
    const cost = usage ? `, for ${usage.input_tokens} tokens in and ${usage.output_tokens} out` : ''
    return { status: 'ok', message: `${model ?? 'It'} answered${cost}.` }
  })
}
