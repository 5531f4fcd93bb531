import type { Usage } from '../../../runtime/contract/notice.ts'
import type { Conversation } from '../conversation.ts'
import type { ModelChoice } from '../models/choice.ts'

/** The rest is left for the response, and for the error of our estimates. */
const FULL_AT = 0.8

/** How much a request may hold. It takes our estimates of sizes, and corrects them by what the API has said. */
export class ContextWindow {
  /** What a request and its response may hold together. */
  contextTokens: number
  /** In tokens. */
  limit: number
  /** By how much the API's last count exceeded our estimate. Never less than 0: some servers cut a prompt silently. */
  private surplus = 0

  constructor({ endpoint: { contextTokens, maxOutputTokens = 0 } }: ModelChoice) {
    this.contextTokens = contextTokens
    this.limit = Math.min(contextTokens * FULL_AT, Math.max(contextTokens - maxOutputTokens, contextTokens / 2))
  }

  /** Called before each request. */
  async refresh(_signal: AbortSignal): Promise<void> {}

  /** Whether the server's count shows that it cut the prompt. If so, the window has shrunk. */
  wasCut(_fixedTokens: number, _conversation: Conversation, _usage: Usage): boolean {
    return false
  }

  isFull(estimate: number): boolean {
    return estimate + this.surplus > this.limit
  }

  /** `estimate` is of the request together with its response. */
  recordUsage(estimate: number, { input_tokens, output_tokens }: Usage): void {
    this.surplus = Math.max(0, input_tokens + output_tokens - estimate)
  }

  /** The API found a request of this size too long, whatever the settings say. */
  shrinkAfterOverflow(estimate: number): void {
    this.limit = Math.min(this.limit, estimate + this.surplus) * 0.7
  }

  /** What was counted is no longer in the conversation. */
  reset(): void {
    this.surplus = 0
  }
}
