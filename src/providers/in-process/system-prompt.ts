import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { FINISH_WITH_OUTPUT } from './structured-output.ts'

/** Contains no id and no time, so that a fork can reuse the prompt cache of the agent that it was forked from. */
export function systemPrompt({ descriptor, instructions }: Launch, project: string, turn: Turn): string {
  return [
    'You are an agent that has been handed a task. Work on it with your tools until it is done or you cannot go on.',
    'Look things up instead of guessing, and make calls that do not depend on each other in one response.',
    'Your last message is your answer: make it complete in itself, and say what you could not do or check.',
    `Your working directory is ${descriptor.cwd}. Relative paths start there.`,
    instructions,
    project,
    descriptor.persona,
    turn.output && FINISH_WITH_OUTPUT,
  ]
    .filter(Boolean)
    .join('\n\n')
}
