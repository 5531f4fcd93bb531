// Lets a call to one of our tools, such as a question, wait for longer than the agent's timeout.

import type { Tool, ToolCall, ToolResult } from '../../runtime/contract/provider.ts'
import { objectIn } from '../../runtime/util/coerce.ts'

/** Progress restarts most agents' timeout, which is a minute. */
const PROGRESS_MS = 10_000

/**
 * Where the timeout is fixed, the call ends in time and the model is told to repeat it. The agent first asks us for
 * permission, and waits for that without a limit, so a wait of any length costs one more model request.
 */
export class LongCalls {
  /** By the name of the tool. */
  private readonly cutOff = new Map<string, (signal: AbortSignal) => Promise<ToolResult>>()

  constructor(private readonly maxSeconds: number | undefined) {}

  wrap(tool: Tool): Tool {
    return {
      ...tool,
      call: (input, call) => {
        const progress = setInterval(() => call.progress?.('Waiting'), PROGRESS_MS)
        return this.callInTime(tool, input, call).finally(() => clearInterval(progress))
      },
    }
  }

  /** If a call of this tool was cut off, waits until repeating it will return at once. */
  async beforePermitting(name: string, signal: AbortSignal): Promise<void> {
    const repeat = this.cutOff.get(name)
    this.cutOff.delete(name)
    // What the result carries is left for the agent's own call.
    const result = await repeat?.(signal)
    result?.sent?.(false)
  }

  beginTurn(): void {
    this.cutOff.clear()
  }

  private async callInTime(tool: Tool, input: unknown, call: ToolCall): Promise<ToolResult> {
    const { maxSeconds } = this
    if (maxSeconds === undefined || !tool.repeats?.(objectIn(input) ?? {}))
      return tool.call(input, { ...call, maxSeconds })
    const limit = new AbortController()
    const timer = setTimeout(() => limit.abort(), maxSeconds * 1000)
    const signal = AbortSignal.any([call.signal, limit.signal])
    const result = await tool.call(input, { ...call, signal }).finally(() => clearTimeout(timer))
    if (!limit.signal.aborted || !result.isError) return result
    this.cutOff.set(tool.name, (until) => tool.call(input, { signal: until }))
    return { text: `No answer yet. To go on waiting, call ${tool.name} again now with exactly the same arguments.` }
  }
}
