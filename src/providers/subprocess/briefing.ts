import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { projectInstructions } from '../in-process/project-instructions.ts'

/** What is added to a program's system prompt. It trusts no project, so it reads no instructions there by itself. */
export async function briefingOf({ descriptor, context, instructions }: Launch, turn: Turn): Promise<string> {
  const project = await projectInstructions(descriptor.cwd, context, Infinity)
  for (const text of project.notes) turn.record({ type: 'note', text })
  return [instructions, project.text, descriptor.persona].filter(Boolean).join('\n\n')
}
