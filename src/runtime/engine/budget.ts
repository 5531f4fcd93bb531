import { Refusal } from '../contract/errors.ts'
import type { Usage } from '../contract/notice.ts'
import { type Context, describeLimit } from '../contract/settings.ts'
import type { Session } from '../session/state.ts'
import type { TreeContexts } from './tree-contexts.ts'

/** One child of the root with its descendants. Its budget counts from the root's latest message. */
export class Tree {
  private agents = 0
  private tokens = 0

  constructor(readonly contexts: TreeContexts) {}

  /** Refuses if it may have no more agents. */
  checkRoom(context: Context): void {
    if (this.agents < context.settings.limits.maxAgentsPerTree) return
    throw new Refusal(
      'LIMIT_EXCEEDED',
      `This tree of agents has reached ${describeLimit('maxAgentsPerTree', context)}. Do the work yourself, or continue an agent that you have.`,
    )
  }

  countAgent(): void {
    this.agents += 1
  }

  spend(usage: Usage): void {
    this.tokens += usage.input_tokens + usage.output_tokens
  }

  hasTokensLeft({ settings }: Context): boolean {
    return this.tokens < settings.limits.maxTokensPerTree
  }

  /** Counts a recovered agent, with what it and its settled children had used before the crash. */
  restore({ descriptor, tally: { settledChildren, usage } }: Session): void {
    this.agents += (descriptor.role === 'step' ? 0 : 1) + settledChildren
    if (usage) this.spend(usage)
  }

  /** Leaves only the root's child counted. */
  resetBudget(): void {
    this.agents = 1
    this.tokens = 0
  }
}
