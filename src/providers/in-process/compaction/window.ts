import type { Usage } from '../../../runtime/contract/notice.ts'
import type { Conversation } from '../conversation.ts'
import type { ModelChoice } from '../models/endpoint/choice.ts'
import { type ContextSize, learnSize } from '../models/local/context-size.ts'
import { forgetLocalServer, type LocalServer, lastLocalServer } from '../models/local/local-server.ts'
import { suspectLocal } from '../models/local/local-signs.ts'
import { cutTo, type Measure, mayHaveDropped } from './silent-cut.ts'

/** The rest is left for the response, and for the error of our estimates. */
const FULL_AT = 0.8
const SHRINK_TO = 0.7
const ENLARGE_ANY_SERVER = "give the model's server a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH=32768)"

/** How much a request may hold. It takes our estimates of sizes, and corrects them by what the API has said. */
export class ContextWindow {
  /** The real size, where the server has told or shown it. */
  learned: ContextSize | undefined
  server: LocalServer | undefined
  /** The API's last refusal of a request as too long, with its fix. The cause may be another limit than the context. */
  refusal: string | undefined
  /** The most that our estimate of a request may be, after one was too long. */
  private ceiling = Infinity
  /** By how much the API's last count exceeded our estimate. Never less than 0: some servers cut a prompt silently. */
  private surplus = 0
  private lastRequest: Measure | undefined

  constructor(private readonly model: ModelChoice) {}

  /** What a request and its response may hold together. */
  get contextTokens(): number {
    return this.learned?.tokens ?? this.model.endpoint.contextTokens
  }

  /** In tokens. */
  get limit(): number {
    const { contextTokens: all, ceiling } = this
    const { maxOutputTokens = 0 } = this.model.endpoint
    return Math.min(ceiling, all * FULL_AT, Math.max(all - maxOutputTokens, all / 2))
  }

  /** Called before each request. While the server is down, what it said last holds. */
  async refresh(signal: AbortSignal): Promise<void> {
    const { server = this.server, size } = await learnSize(this.model, signal)
    this.server = server
    if (!size) return
    if (size.tokens !== this.learned?.tokens) this.ceiling = Infinity
    this.learned = size
  }

  /** Whether the server may have cut the prompt, so that the response must not be used. */
  wasCut(fixedTokens: number, conversation: Conversation, usage: Usage): boolean {
    const { input_tokens: counted, cached_input_tokens: cached = 0 } = usage
    // This very request may have revealed the server.
    const { model, learned, server = lastLocalServer(model) } = this
    const { tokens, looseTokens } = conversation
    // Some gateways leave the cached tokens out of their count.
    if (!model.endpoint.mayBeLocal || (server && !server.cutsSilently) || cached > counted) return false
    const request = { counted, fixed: fixedTokens, firm: fixedTokens + tokens - looseTokens, loose: looseTokens }
    const context = cutTo(request, this.lastRequest)
    this.lastRequest = request
    const chosen = server?.ollama?.isNative ? this.contextTokens : 0
    const known = chosen || (server?.contextTokens ?? Infinity)
    const isAtKnownSize = Math.abs(counted - known) < 8
    const isNearIt = !chosen && known < Infinity && mayHaveDropped(conversation, request, known)
    // Where we choose the context, nothing is cut to a much smaller one.
    if (!isAtKnownSize && !isNearIt && (context ?? 0) <= chosen / 2) return false
    if (context !== undefined && !learned) this.learned = { tokens: context, howToEnlarge: ENLARGE_ANY_SERVER }
    // Ollama may have loaded the model again for this request, with another size.
    suspectLocal(model.endpoint)
    if (!server?.isMeasured) forgetLocalServer(model)
    if (!this.isFull(fixedTokens + tokens)) this.shrinkAfterOverflow(fixedTokens + tokens, fixedTokens)
    return true
  }

  isFull(estimate: number): boolean {
    return estimate + this.surplus > this.limit
  }

  /** `estimate` is of the request together with its response. */
  recordUsage(estimate: number, { input_tokens, output_tokens }: Usage): void {
    this.surplus = Math.max(0, input_tokens + output_tokens - estimate)
  }

  /** The API found a request of this size too long, whatever the settings say. */
  shrinkAfterOverflow(estimate: number, fixedTokens = 0): void {
    // Where the size is known, the fault is in our estimate of the conversation.
    const kept = this.learned ? fixedTokens : 0
    this.ceiling = kept + (Math.min(this.limit, estimate + this.surplus) - kept) * SHRINK_TO
  }

  /** What was counted is no longer in the conversation. */
  reset(): void {
    this.surplus = 0
    this.lastRequest = undefined
  }
}
