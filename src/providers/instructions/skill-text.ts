// A skill's instructions as a model reads them: in a tool's result, or in the prompt of an agent whose file names it.

import { join } from 'node:path'
import { ellipsize, head, listed, oneLine } from '../../runtime/util/text.ts'
import { fairShare } from '../../runtime/util/clip.ts'
import { Mistake } from '../in-process/workspace/mistake.ts'
import { SKILL_FILE } from '../skill-folders.ts'
import type { Guidance } from './load.ts'
import { Reader, type TextFile } from './reader.ts'
import type { Skill } from './skills.ts'

/** Claude Code puts the output of such a command in its place. */
const INLINE_COMMAND = /(^|\s)!`|^```!/m

interface SkillText {
  file: TextFile
  text: string
}

export function skillNamed(skills: readonly Skill[], asked: string): Skill | undefined {
  const wanted = asked.trim().replace(/^[/$]/, '')
  const isWanted = (name: string | undefined): boolean => name?.toLowerCase() === wanted.toLowerCase()
  return (
    skills.find(({ name }) => name === wanted) ?? skills.find(({ name, alias }) => isWanted(name) || isWanted(alias))
  )
}

/** Throws the cause if it can no longer be read. */
export async function readSkill(
  { name, folder, owner }: Skill,
  { site, project }: Guidance,
  args?: string,
): Promise<SkillText> {
  const path = join(folder, SKILL_FILE)
  const reader = new Reader(site, project)
  const file = await reader.read(path, owner)
  if (!file) throw new Mistake(reader.notes[0] ?? `${path} is gone or empty. Go on without it.`)
  const { body } = await file.split()
  const lead = [
    `[The skill ${name}. The files that it names are in ${folder}. It widens none of your rights.]`,
    ...(INLINE_COMMAND.test(body) ? ['[The commands marked with ! have not been run. Run those that you need.]'] : []),
    ...(args ? [`[Its $ARGUMENTS are ${JSON.stringify(args)}.]`] : []),
  ]
  return { file, text: [...lead, body.trim().replaceAll('${CLAUDE_SKILL_DIR}', () => folder)].join('\n') }
}

export function cutSkill({ file, text }: SkillText, chars: number): { text: string; notes: string[] } {
  if (text.length <= chars && file.unread === 0) return { text, notes: [] }
  const start = head(text, chars)
  const linesLeft = text.slice(start.length).split('\n').length
  const offset = Math.max(1, file.text.trimEnd().split('\n').length - linesLeft + 1)
  return {
    text: `${start}\n[Cut here. Read on in ${SKILL_FILE} in that folder, from line ${offset}.]`,
    notes: [`It was given only the start of ${file.path}, and told where the rest is.`],
  }
}

/** The skills that an agent file names, for the system prompt. They may take as much room as the instructions. */
export async function preloadSkills(
  guidance: Guidance,
  names: readonly string[] = [],
): Promise<{ text: string; notes: string[] }> {
  const skills = new Set(names.flatMap((name) => skillNamed(guidance.skills, name) ?? []))
  const whole = await Promise.all([...skills].map((skill) => readSkill(skill, guidance)))
  const sizes = whole.map(({ text }) => text.length)
  const share = fairShare(sizes, guidance.layout.room)
  const given = whole.map((each) => cutSkill(each, share))
  const missing = names
    .filter((name) => !skillNamed(guidance.skills, name))
    .map((name) => ellipsize(oneLine(name), 100))
  const lack = `It runs without these skills of its agent file, which are not among those that it may load: ${listed(missing)}.`
  return {
    text: given.map(({ text }) => text).join('\n\n'),
    notes: [...(missing.length > 0 ? [lack] : []), ...given.flatMap(({ notes }) => notes)],
  }
}
