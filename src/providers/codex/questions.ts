// Routes Codex's own tools for addressing the user to the child's parent, through `report`.

import * as z from 'zod'
import type { Launch, Tool, ToolResult } from '../../runtime/contract/provider.ts'

const NOBODY_ANSWERS =
  'Nobody can answer a question during this task. Use your own judgement, and say in your final answer what you assumed.'

export interface Question {
  title: string
  options?: string[] | null
}

const option = z.object({ label: z.string(), description: z.string() })
const userInputRequest = z.object({
  questions: z.array(z.object({ id: z.string(), question: z.string(), options: z.array(option).nullish() })),
})

/** A one-shot child has none. */
export function reportToolOf(launch: Launch): Tool | undefined {
  return launch.tools({ delegation: false }).find(({ name }) => name === 'report')
}

function render(questions: Question[]): string {
  const blocks = questions.map(({ title, options }, index) => {
    const number = questions.length > 1 ? `${index + 1}. ` : ''
    return [number + title, ...(options ?? []).map((each) => `${' '.repeat(number.length)}- ${each}`)].join('\n')
  })
  return blocks.join('\n\n')
}

/** Waits for the parent's answer. */
export async function askParent(launch: Launch, questions: Question[], signal: AbortSignal): Promise<ToolResult> {
  const result = await reportToolOf(launch)?.call({ output: render(questions), wait: true }, { signal })
  return result ?? { text: NOBODY_ANSWERS }
}

/** Codex's model gets no result, so any notices on ours stay unread. */
export async function tellParent(launch: Launch, output: string, signal: AbortSignal): Promise<void> {
  const result = await reportToolOf(launch)?.call({ output }, { signal })
  result?.sent?.(false)
}

/** The reply to `item/tool/requestUserInput`. It wants an answer for each question, and the parent writes one for all. */
export async function answerUserInput(launch: Launch, params: unknown, signal: AbortSignal): Promise<object> {
  const { questions } = userInputRequest.parse(params)
  const shown = questions.map(({ question, options }) => ({
    title: question,
    options: options?.map(({ label, description }) => (description ? `${label}: ${description}` : label)),
  }))
  const result = await askParent(launch, shown, signal)
  result.sent?.(!signal.aborted)
  const answerTo = (index: number): string => (index === 0 ? result.text : 'See the answer to the first question.')
  return { answers: Object.fromEntries(questions.map(({ id }, index) => [id, { answers: [answerTo(index)] }])) }
}
