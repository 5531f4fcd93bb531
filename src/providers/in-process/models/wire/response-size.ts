// Counts what one response makes us keep, as it streams.

import type { LanguageModelV3StreamPart } from '@ai-sdk/provider'
import { inMb, MAX_RESPONSE_BYTES, PART_BYTES } from '../../../../runtime/contract/response-limits.ts'
import { bytesOf } from '../../../../runtime/util/clip.ts'
import { TooLarge } from '../../limited-body.ts'
import { detailBytes } from './chat-reasoning.ts'

export class ResponseSize {
  private bytes = 0
  private detailBytes = 0
  private readonly streamedCalls = new Set<string>()

  /** Throws `TooLarge`. */
  add(event: LanguageModelV3StreamPart): void {
    // The details repeat the reasoning, so they have a count of their own.
    if (event.type === 'raw') this.detailBytes += detailBytes(event.rawValue)
    else this.bytes += this.sizeOf(event)
    if (Math.max(this.bytes, this.detailBytes) > MAX_RESPONSE_BYTES)
      throw new TooLarge(`a response of over ${inMb(MAX_RESPONSE_BYTES)} of text, reasoning and tool calls`)
  }

  private sizeOf(event: LanguageModelV3StreamPart): number {
    if (event.type === 'tool-input-delta') this.streamedCalls.add(event.id)
    if ('delta' in event) return bytesOf(event.delta)
    const isRepeated = event.type === 'tool-call' && this.streamedCalls.has(event.toolCallId)
    return PART_BYTES + bytesOf(JSON.stringify(isRepeated ? { ...event, input: '' } : event))
  }
}
