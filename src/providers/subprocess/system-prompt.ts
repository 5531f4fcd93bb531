import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { loadGuidance } from '../instructions/load.ts'
import { preloadSkills } from '../instructions/skill-text.ts'

/**
 * The text that we append to an external program's system prompt. It includes the project's instructions, because we
 * run the program with the project untrusted, and it then does not read them itself.
 */
export async function appendedSystemPrompt(launch: Launch, turn: Turn): Promise<string> {
  return [launch.instructions, await projectText(launch, turn), launch.descriptor.persona].filter(Boolean).join('\n\n')
}

/** The project's instructions and its agent file's skills, or an empty string. What was left out is noted. */
export async function projectText({ descriptor, context }: Launch, turn: Turn): Promise<string> {
  // The program reads the user's own files itself. Its deny rules are its own, so an import must not get round them.
  const site = { cwd: descriptor.cwd, context, onlyMarkdown: true }
  const guidance = await loadGuidance(site, Infinity, { withUsers: false })
  const preloaded = await preloadSkills(guidance, descriptor.skills)
  for (const note of [...guidance.notes, ...preloaded.notes]) turn.record({ type: 'note', text: note })
  return [guidance.text, guidance.ruleList, preloaded.text].filter(Boolean).join('\n\n')
}
