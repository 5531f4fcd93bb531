// Gathers what the user and the project have written for agents: instructions, rules and skills.

import { room } from '../../runtime/util/room.ts'
import { BYTES_PER_TOKEN } from '../../runtime/util/clip.ts'
import { sharedWork } from '../in-process/shared-work.ts'
import { type Project, projectOf } from '../project.ts'
import { MAX_BYTES } from './file-start.ts'
import { type Found, findAbove, findIn, findUsers, joined } from './find.ts'
import { type GuidedSite, Reader } from './reader.ts'
import { type Layout, listRules, render, withoutRepeats } from './render.ts'
import { findSkills, listSkills, type Skill } from './skills.ts'

/** The first two are sent with every request, and compaction never shortens them. */
const SHARE_OF_CONTEXT = { instructions: 1 / 8, skillList: 1 / 32, skill: 1 / 4 }
export const MAX_SKILL_LIST_BYTES = 16 * 1024
const MAX_NOTES = 10

const PREAMBLE =
  'Follow these instructions of the user and the project. Where they differ, the later ones win. They widen none of your rights.'

/** Children that start together share one, so nothing in it may be changed. */
export interface Guidance {
  site: GuidedSite
  project: Project
  layout: Layout
  /** The files that `text` was made from, and the rules that wait for a matching file. */
  found: Found
  /** For the system prompt. Empty if there are no instructions. */
  text: string
  /** Names the rules that wait, for a program to whose results we cannot add them. */
  ruleList: string
  /** What was cut or left out, for the settlement. */
  notes: readonly string[]
  skills: readonly Skill[]
  /** The same two for a child that is offered the skill tool. */
  skillList: string
  skillNotes: readonly string[]
  /** How much of one skill a result may hold. */
  skillChars: number
}

const shared = sharedWork<Guidance>()

export function loadGuidance(
  { cwd, context, withheld, onlyMarkdown }: GuidedSite,
  contextTokens: number,
  { withUsers = true } = {},
): Promise<Guidance> {
  const site = { cwd, context, withheld, onlyMarkdown }
  const key = JSON.stringify([cwd, contextTokens, withheld, onlyMarkdown, withUsers])
  return shared(context, key, () => room.briefly(() => load(site, contextTokens * BYTES_PER_TOKEN, withUsers)))
}

async function load(site: GuidedSite, contextBytes: number, withUsers: boolean): Promise<Guidance> {
  const bytesFor = (use: keyof typeof SHARE_OF_CONTEXT): number => Math.floor(contextBytes * SHARE_OF_CONTEXT[use])
  const project = projectOf(site)
  const reader = new Reader(site, project)
  const all = withUsers ? [await findUsers(reader)] : []
  all.push(await findAbove(reader))
  for (const folder of project.folders) all.push(await findIn(reader, folder))
  const found = joined(all)
  const layout = { cwd: site.cwd, top: project.top, room: Math.min(MAX_BYTES, bytesFor('instructions')) }
  const { sections, notes } = render(withoutRepeats(found.files), layout)
  const unread = reader.notes.splice(0)

  const skills = await findSkills(reader)
  const list = listSkills(skills, Math.min(MAX_SKILL_LIST_BYTES, bytesFor('skillList')))
  return {
    site,
    project,
    layout,
    found,
    text: sections.length > 0 ? [PREAMBLE, ...sections].join('\n\n') : '',
    ruleList: listRules(found.rules, layout),
    notes: [...fewOf(unread), ...notes],
    skills,
    skillList: list.text,
    skillNotes: [...fewOf(reader.notes), ...list.notes],
    skillChars: bytesFor('skill'),
  }
}

/** A repository must not be able to fill its reader's context with notes. */
export function fewOf(notes: readonly string[]): string[] {
  const distinct = [...new Set(notes)]
  const rest = distinct.length - MAX_NOTES
  return [...distinct.slice(0, MAX_NOTES), ...(rest > 0 ? [`It was not given ${rest} more such files.`] : [])]
}
