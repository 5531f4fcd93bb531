// The instructions and skills of the user and the project. We load them, because Claude Code's own way to do so also
// loads hooks, and runs the commands in a skill outside our sandbox.

import type { Launch, Tool, Turn } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import { loadGuidance, MAX_SKILL_LIST_BYTES } from '../in-process/instructions/load.ts'
import { NearbyInstructions } from '../in-process/instructions/nearby.ts'
import { render } from '../in-process/instructions/render.ts'
import { preloadSkills } from '../in-process/instructions/skill-text.ts'
import { SKILL, skillTool } from '../in-process/instructions/skill-tool.ts'
import { listSkills } from '../in-process/instructions/skills.ts'
import type { Withheld } from '../policy.ts'
import type { DenyRules } from './rules.ts'

export interface TurnGuidance {
  /** For the system prompt. */
  text: string
  tools: Tool[]
  /** The instructions of this file's folders and the rules for it, each once in a turn. Takes a real path. */
  forFile(path: string): Promise<string>
}

export async function guidanceFor(
  { descriptor: { cwd, toolFilter, skills: named }, sandbox, context }: Launch,
  { rules, withheld }: { rules: DenyRules; withheld: Withheld },
  turn: Turn,
): Promise<TurnGuidance> {
  const record: Turn['record'] = (fact) => turn.record(fact)
  const note = (notes: readonly string[]): void => notes.forEach((text) => record({ type: 'note', text }))
  const all = await loadGuidance({ cwd, context, withheld }, Infinity)
  const hasSkills = allowsTool(toolFilter, SKILL)
  const allowed = all.skills.filter(({ name }) => !rules.whyNoSkill(name))
  const skills = hasSkills ? allowed : []
  const preloaded = await preloadSkills({ ...all, skills: allowed }, named)
  note([...all.notes, ...(hasSkills ? all.skillNotes : []), ...preloaded.notes])

  const nearby = new NearbyInstructions(all, record)
  const given = new Set<string>()
  return {
    text: [all.text, listSkills(skills, MAX_SKILL_LIST_BYTES).text, preloaded.text].filter(Boolean).join('\n\n'),
    tools: skills.length > 0 ? [skillTool({ ...all, skills }, { cwd, sandbox, context, record, withheld })] : [],
    async forFile(path) {
      const files = (await nearby.filesFor([path])).filter((file) => !given.has(file.path))
      for (const file of files) given.add(file.path)
      const { sections, notes } = render(files, all.layout)
      note(notes)
      return sections.join('\n\n')
    },
  }
}
