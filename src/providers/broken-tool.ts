// Tells the parent of a tool that failed for a reason of ours. Its child may well go on, and complete without it.
// An error is ours unless it is a `Mistake`, so that a fault which nobody foresaw is told too.

import { messageOf } from '../runtime/contract/errors.ts'
import type { Fact } from '../runtime/contract/events.ts'
import type { Tool, Turn } from '../runtime/contract/provider.ts'
import { fixFor } from '../runtime/contract/system-errors.ts'
import { isShortage } from '../runtime/util/errno.ts'
import { ellipsize, oneLine } from '../runtime/util/text.ts'
import { Mistake } from './in-process/workspace/mistake.ts'

export function causeOf(error: unknown): string {
  const cause = `${ellipsize(oneLine(messageOf(error)), 300).replace(/\.$/, '')}.`
  return isShortage(error) ? `${cause} ${fixFor(error)}` : cause
}

export function brokenNote(tool: string, cause: string): Fact {
  return { type: 'note', text: `Its ${tool} tool failed, and not by its own mistake: ${cause}` }
}

/** The same tool, which logs a note if it throws or says that it is `broken`. */
export function notingFaults(tool: Tool, record: Turn['record']): Tool {
  return {
    ...tool,
    async call(input, call) {
      try {
        const result = await tool.call(input, call)
        if (result.broken !== undefined) record(brokenNote(tool.name, result.broken))
        return result
      } catch (error) {
        if (!call.signal.aborted && !(error instanceof Mistake)) record(brokenNote(tool.name, causeOf(error)))
        throw error
      }
    },
  }
}
