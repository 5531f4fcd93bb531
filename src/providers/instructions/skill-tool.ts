import * as z from 'zod'
import type { Tool } from '../../runtime/contract/provider.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { argumentText, defineTool, type ToolContext, type Workspace } from '../in-process/workspace/define.ts'
import { Mistake } from '../in-process/workspace/mistake.ts'
import type { Guidance } from './load.ts'
import { cutSkill, readSkill, skillNamed } from './skill-text.ts'

export const SKILL = 'skill'

const DESCRIPTION = 'Load the instructions of one of the skills that your prompt lists.'

const input = z.object({ name: argumentText, args: z.string().optional() })

export function skillTool(guidance: Guidance, workspace: Workspace): Tool {
  async function run({ name: asked, args }: z.infer<typeof input>, call: ToolContext): Promise<string> {
    const skill = skillNamed(guidance.skills, asked)
    if (!skill) {
      const names = guidance.skills.map(({ name }) => name).join(', ')
      throw new Mistake(`You have no skill named "${ellipsize(oneLine(asked), 100)}". Your skills: ${names}.`)
    }
    const whole = await readSkill(skill, guidance, args)
    const { text, notes } = cutSkill(whole, Math.min(call.maxChars, guidance.skillChars))
    for (const note of notes) workspace.record({ type: 'note', text: note })
    return text
  }
  return defineTool({ name: SKILL, description: DESCRIPTION, input, readOnly: true, run }).bind(workspace)
}
