// The instructions and skills of the user and the project. We load them, because Claude Code's own way to do so also
// loads hooks, and runs the commands in a skill outside our sandbox.

import { relative } from 'node:path'
import type { Launch, Tool, Turn } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { listed } from '../../runtime/util/text.ts'
import { loadGuidance, MAX_SKILL_LIST_BYTES } from '../instructions/load.ts'
import { NearbyInstructions } from '../instructions/nearby.ts'
import { render } from '../instructions/render.ts'
import { preloadSkills } from '../instructions/skill-text.ts'
import { SKILL, skillTool } from '../instructions/skill-tool.ts'
import { listSkills } from '../instructions/skills.ts'
import type { Withheld } from '../policy.ts'
import type { DenyRules } from './rules.ts'

const MAX_CLOSED_NAMED = 20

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
  const closed = sandbox === 'full-access' ? '' : describeClosed(withheld, cwd)
  const given = new Set<string>()
  return {
    text: [all.text, listSkills(skills, MAX_SKILL_LIST_BYTES).text, preloaded.text, closed]
      .filter(Boolean)
      .join('\n\n'),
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

/** A command meets a device or an empty folder there, and nothing in its errors names the cause. */
function describeClosed({ unreadable }: Withheld, cwd: string): string {
  const names = unreadable.filter((path) => isWithin(cwd, path)).map((path) => JSON.stringify(relative(cwd, path)))
  if (names.length === 0) return ''
  return `The user's deny rules close these to you and to your commands: ${listed(names.sort(), MAX_CLOSED_NAMED)}. They are intact, even if they look empty or changed, so do not restore them. Where git fails on one, leave it out: git diff -- ':!PATH'. If your task needs one, say so in your answer.`
}
