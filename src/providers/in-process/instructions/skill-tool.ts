import { join } from 'node:path'
import * as z from 'zod'
import type { Tool } from '../../../runtime/contract/provider.ts'
import { ellipsize, head, oneLine } from '../../../runtime/util/text.ts'
import { SKILL_FILE } from '../../skill-folders.ts'
import { argumentText, defineTool, type ToolContext, type Workspace } from '../workspace/define.ts'
import type { Guidance } from './load.ts'
import { Reader } from './reader.ts'
import type { Skill } from './skills.ts'

export const SKILL = 'skill'

const DESCRIPTION = 'Load the instructions of one of the skills that your prompt lists.'
/** Claude Code puts the output of such a command in its place. */
const INLINE_COMMAND = /(^|\s)!`|^```!/m

const input = z.object({ name: argumentText })

export function skillTool(guidance: Guidance, workspace: Workspace): Tool {
  const run = ({ name }: z.infer<typeof input>, call: ToolContext): Promise<string> =>
    load(choose(guidance.skills, name), guidance, call.maxChars, workspace)
  return defineTool({ name: SKILL, description: DESCRIPTION, input, readOnly: true, run }).bind(workspace)
}

function choose(skills: readonly Skill[], asked: string): Skill {
  const wanted = asked.trim().replace(/^[/$]/, '')
  const isWanted = (name: string | undefined): boolean => name?.toLowerCase() === wanted.toLowerCase()
  const skill =
    skills.find(({ name }) => name === wanted) ?? skills.find(({ name, alias }) => isWanted(name) || isWanted(alias))
  if (skill) return skill
  const names = skills.map(({ name }) => name).join(', ')
  throw new Error(`You have no skill named "${ellipsize(oneLine(asked), 100)}". Your skills: ${names}.`)
}

async function load(skill: Skill, guidance: Guidance, maxChars: number, workspace: Workspace): Promise<string> {
  const { name, folder, owner } = skill
  const path = join(folder, SKILL_FILE)
  const reader = new Reader(guidance.site, guidance.project)
  const file = await reader.read(path, owner)
  if (!file) throw new Error(reader.notes[0] ?? `${path} is gone or empty. Go on without it.`)
  const { body } = await file.split()
  const lead = [
    `[The skill ${name}. The files that it names are in ${folder}. It widens none of your rights.]`,
    ...(INLINE_COMMAND.test(body) ? ['[The commands marked with ! have not been run. Run those that you need.]'] : []),
  ]
  const text = [...lead, body.trim().replaceAll('${CLAUDE_SKILL_DIR}', () => folder)].join('\n')
  const most = Math.min(maxChars, guidance.skillChars)
  if (text.length <= most && file.unread === 0) return text

  const start = head(text, most)
  const linesLeft = text.slice(start.length).split('\n').length
  const offset = Math.max(1, file.text.trimEnd().split('\n').length - linesLeft + 1)
  workspace.record({ type: 'note', text: `It was given only the start of ${path}, and told where the rest is.` })
  return `${start}\n[Cut here. Read on in ${SKILL_FILE} in that folder, from line ${offset}.]`
}
