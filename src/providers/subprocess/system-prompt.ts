import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { projectInstructions } from '../in-process/project-instructions.ts'

/**
 * The text that we append to an external program's system prompt. It includes the project's instructions, because we
 * run the program with the project untrusted, and it then does not read them itself.
 */
export async function appendedSystemPrompt({ descriptor, context, instructions }: Launch, turn: Turn): Promise<string> {
  const project = await projectInstructions(descriptor.cwd, context, Infinity)
  for (const text of project.notes) turn.record({ type: 'note', text })
  return [instructions, project.text, descriptor.persona].filter(Boolean).join('\n\n')
}
