// Finds the skills that a child may load, and lists them for its prompt.

import { basename, join } from 'node:path'
import { ellipsize, listed, oneLine } from '../../runtime/util/text.ts'
import { bytesOf, fairShare } from '../../runtime/util/clip.ts'
import { projectSkillRoots, SKILL_FILE, skillsUnder, userSkillRoots } from '../skill-folders.ts'
import { isTrue } from './header.ts'
import type { Owner, Reader } from './reader.ts'

/** What the skills' format allows a description. */
const DESCRIPTION_CHARS = 1024
/** Less of a description than this tells a model nothing. */
const MIN_DESCRIPTION_BYTES = 30

export interface Skill {
  /** That of its folder. */
  name: string
  /** The name in its header, by which some hosts know it. */
  alias?: string
  description: string
  folder: string
  owner: Owner
}

/** Of two with one name the nearer counts, and the user's comes last. */
export async function findSkills(reader: Reader): Promise<Skill[]> {
  const skills = new Map<string, Skill | undefined>()
  const roots: [Owner, string[]][] = [
    ['project', projectSkillRoots(reader.project)],
    ['user', userSkillRoots(reader.site.context.env)],
  ]
  for (const [owner, each] of roots) {
    for (const folder of each.flatMap(skillsUnder)) {
      const name = oneLine(basename(folder))
      const file = skills.has(name) ? undefined : await reader.read(join(folder, SKILL_FILE), owner)
      if (!file) continue
      try {
        const { fields, body } = await file.split()
        const [alias, ...about] = ['name', 'description', 'whentouse'].map((key) => textIn(fields.get(key)))
        const description = oneLine(about.join(' ')) || oneLine(/[^\s#].*/.exec(body)?.[0] ?? '')
        // Its author keeps such a skill, one that deploys, say, for a person to start.
        const isForPeople = isTrue(fields.get('disablemodelinvocation'))
        const skill = { name, alias, description: ellipsize(description, DESCRIPTION_CHARS), folder, owner }
        skills.set(name, isForPeople ? undefined : skill)
      } catch (error) {
        reader.failed(file.path, error)
      }
    }
  }
  return [...skills.values()].filter((skill) => skill !== undefined)
}

/** YAML reads a description in square brackets as a list. */
function textIn(value: unknown): string {
  return [value]
    .flat()
    .filter((each) => typeof each === 'string')
    .join(', ')
}

/** Within `room` bytes. Descriptions give way first, then names. Every skill can still be loaded. */
export function listSkills(skills: readonly Skill[], room: number): { text: string; notes: string[] } {
  if (skills.length === 0) return { text: '', notes: [] }
  let left = room
  const shown = skills.filter(({ name }) => (left -= bytesOf(`- ${name}: …\n`)) >= 0)
  const sizes = shown.map(({ description }) => bytesOf(description))
  const share = fairShare(sizes, Math.max(left, 0))
  const lines = shown.map(({ name, description }) => {
    if (bytesOf(description) <= share) return `- ${name}: ${description}`
    const start = Buffer.from(description)
      .toString('utf8', 0, share)
      .replace(/\ufffd$/, '')
    return share < MIN_DESCRIPTION_BYTES ? `- ${name}` : `- ${name}: ${start}…`
  })
  if (shown.length < skills.length)
    lines.push(`There are ${skills.length - shown.length} more. An unknown name lists all.`)
  const cut = skills.filter((skill) => !shown.includes(skill) || bytesOf(skill.description) > share)
  const names = listed(cut.map(({ name }) => name))
  return {
    text: ['Skills are written procedures. If one fits your task, load it with the skill tool first.', ...lines].join(
      '\n',
    ),
    notes: cut.length > 0 ? [`Its list of skills may take ${room} bytes, which cut the entries of ${names}.`] : [],
  }
}
