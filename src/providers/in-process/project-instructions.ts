import type { Context } from '../../runtime/contract/settings.ts'
import { loadGuidance } from './instructions/load.ts'

/** For a program that reads the user's own instructions itself, but not those of a project that it does not trust. */
export async function projectInstructions(
  cwd: string,
  context: Context,
  contextTokens: number,
): Promise<{ text: string; notes: string[] }> {
  const { text, ruleList, notes } = await loadGuidance({ cwd, context }, contextTokens, { withUsers: false })
  return { text: [text, ruleList].filter(Boolean).join('\n\n'), notes: [...notes] }
}
