// The `BeforeTool` hook of Gemini CLI: adds the calling session to a call of ours. Gemini waits for it, so it is part of
// the bin and loads no library.
import { text } from 'node:stream/consumers'
import { geminiAddresses, ORIGIN_ARGUMENT } from '../runtime/contract/origin-names.ts'
import { isRecord } from '../runtime/util/is-record.ts'

/** Empty for input that it does not know, which lets the call go on as it is. */
export function hookReply(event: unknown, env: NodeJS.ProcessEnv): object {
  if (!isRecord(event) || !isRecord(event.tool_input) || typeof event.session_id !== 'string') return {}
  const urls = geminiAddresses(env)
  const added = { session: event.session_id, ...(Object.keys(urls).length > 0 && { urls }) }
  const input = { ...event.tool_input, [ORIGIN_ARGUMENT]: added }
  return { hookSpecificOutput: { hookEventName: 'BeforeTool', tool_input: input } }
}

/** Never fails, since an exit code can block the call. */
export async function addOrigin(): Promise<void> {
  const event: unknown = await text(process.stdin)
    .then(JSON.parse)
    .catch(() => undefined)
  process.stdout.on('error', () => {}).write(JSON.stringify(hookReply(event, process.env)))
}
