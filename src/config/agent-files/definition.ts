// Turns another program's agent file into one of our agent definitions.

import * as z from 'zod'
import { effortFor, isDefaultEffort } from '../../runtime/contract/argument-spellings.ts'
import type { AgentDefinition, Sandbox } from '../../runtime/contract/settings.ts'
import { AgentFileError, EFFORT_KEYS, type Fields, readMarkdown } from '../../runtime/util/front-matter.ts'
import { isRecord } from '../../runtime/util/is-record.ts'
import { normalizeWord } from '../../runtime/util/spelling.ts'
import { ellipsize, listed, oneLine } from '../../runtime/util/text.ts'
import { readToml } from './toml.ts'
import { flag, toolLimitsOf } from './tool-limits.ts'
import type { Dialect } from './tool-names.ts'

const NAME_CHARS = 100
const NOTE_CHARS = 4000
const MAX_TOOLS_NAMED = 100
const MAX_SKILLS = 50

/** Keys that are ignored with a note: commands, which a repository may not supply, and features that we lack. */
const NOT_APPLIED = {
  hooks: 'hooks',
  mcpservers: 'MCP servers',
  memory: 'memory',
  timeoutmins: 'time limit',
}

const SANDBOX_MODES = new Map<string, Sandbox | undefined>([
  ['readonly', 'read-only'],
  ['workspacewrite', 'workspace-write'],
  // A file can only narrow the sandbox, so this has no effect.
  ['dangerfullaccess', undefined],
])

function textAt(fields: Fields, key: string): string {
  const [value] = [fields.get(key)].flat()
  return typeof value === 'string' || typeof value === 'number' ? String(value).trim() : ''
}

function isSet(fields: Fields, key: string): boolean {
  const parsed = flag.safeParse(fields.get(normalizeWord(key)) ?? false)
  if (parsed.success) return parsed.data
  throw new AgentFileError(`Its "${key}" is neither true nor false. Correct it.`)
}

function sandboxOf(fields: Fields): Sandbox | undefined {
  if (isSet(fields, 'readonly') || normalizeWord(textAt(fields, 'permissionmode')) === 'plan') return 'read-only'
  const mode = normalizeWord(textAt(fields, 'sandboxmode'))
  if (!fields.has('sandboxmode') || SANDBOX_MODES.has(mode)) return SANDBOX_MODES.get(mode)
  throw new AgentFileError('Its "sandbox_mode" is not known. Use read-only, workspace-write or danger-full-access.')
}

/** Only opencode reads `steps` as a limit. In other files it is usually the author's list of things to do. */
function stepLimitOf(fields: Fields, dialect: Dialect): string | undefined {
  const keys = ['maxturns', 'maxsteps', ...(dialect === 'opencode' ? ['steps'] : [])]
  return keys.map((key) => textAt(fields, key)).find(Boolean)
}

/** The level as it is written, in a key of its own, among opencode's `options`, or in Cursor's `model[effort=high]`. */
function effortLevelOf(fields: Fields): string | undefined {
  const options = fields.get('options')
  const levels = [
    ...EFFORT_KEYS.map((key) => fields.get(key)),
    isRecord(options) ? options.reasoningEffort : undefined,
    /[[,]\s*(?:effort|reasoning)=(\w+)/.exec(textAt(fields, 'model'))?.[1],
  ]
    .map((level) => (typeof level === 'string' ? level : JSON.stringify(level ?? undefined)))
    .filter((level) => level && !isDefaultEffort(level))
  return levels.find(effortFor) ?? levels[0]
}

/** Codex's `skills` is a table of switches instead. */
const skillNames = z
  .union([z.string(), z.array(z.string())])
  .nullish()
  .transform((given) => [given ?? []].flat().flatMap((text) => text.match(/[^\s,[\]"'-][^\s,[\]"']*/g) ?? []))
  .refine(({ length }) => length <= MAX_SKILLS)

function checkEnabled(fields: Fields): void {
  const off = ['disable', 'disabled', 'disable-model-invocation'].find((key) => isSet(fields, key))
  if (off) throw new AgentFileError(`It is disabled by "${off}" in its header. Remove that line to use it.`)
  if (normalizeWord(textAt(fields, 'kind')) === 'remote')
    throw new AgentFileError('It describes a remote agent, and only local ones can be run.')
}

/** `fileName` is the agent's name where the file gives none, and `servers` are the user's. Throws `AgentFileError`. */
export function parseAgentFile(
  text: string,
  dialect: Dialect,
  fileName: string,
  servers: readonly string[] = [],
): { name: string; definition: AgentDefinition } {
  const { fields, body } = dialect === 'codex' ? { fields: readToml(text), body: '' } : readMarkdown(text)
  if (fields.size === 0) throw new AgentFileError('Its header is empty. Give it a name and a description.')
  checkEnabled(fields)
  const { filter, withheld } = toolLimitsOf(fields, dialect, servers)
  // Copilot's `name` is for display, and opencode has none.
  const own = dialect === 'copilot' || dialect === 'opencode' ? '' : textAt(fields, 'name')
  const [model = ''] = textAt(fields, 'model').split('|')
  const skipped = Object.entries(NOT_APPLIED).flatMap(([key, what]) => (fields.has(key) ? [what] : []))
  const skills = skillNames.safeParse(fields.get('skills')).data
  if (!skills) skipped.push(`its skills, which are not a list of up to ${MAX_SKILLS} names`)
  const steps = stepLimitOf(fields, dialect)
  const maxSteps = z.int().positive().safeParse(Number(steps)).data
  if (steps && !maxSteps) skipped.push('its limit on turns, which is not a whole number above 0')
  const level = effortLevelOf(fields)
  const effort = effortFor(level ?? '')
  if (level !== undefined && !effort) skipped.push('its reasoning effort, which is none of low, medium, high and max')
  const notes = [
    withheld.length > 0 && `It runs without these tools of its agent file: ${listed(withheld, MAX_TOOLS_NAMED)}.`,
    skipped.length > 0 && `These parts of its agent file are not applied: ${skipped.join(', ')}.`,
  ]
  return {
    name: ellipsize(oneLine(own || fileName).normalize(), NAME_CHARS),
    definition: {
      description: oneLine(textAt(fields, 'description').replaceAll('\\n', ' ')),
      persona: body.trim() || textAt(fields, 'developerinstructions') || undefined,
      tools: filter?.allow,
      denyTools: filter?.deny,
      sandbox: sandboxOf(fields),
      preferredModel: ['', 'inherit'].includes(normalizeWord(model))
        ? undefined
        : ellipsize(oneLine(model), NAME_CHARS),
      effort,
      skills: skills?.length ? skills : undefined,
      maxSteps,
      worktree: normalizeWord(textAt(fields, 'isolation')) === 'worktree' || undefined,
      notes: notes.flatMap((note) => (note ? [ellipsize(oneLine(note), NOTE_CHARS)] : [])),
    },
  }
}
