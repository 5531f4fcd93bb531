import * as z from 'zod'
import type { AgentDefinition, Sandbox } from '../../runtime/contract/settings.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { fold } from '../spelling.ts'
import { type Fields, readMarkdown, readToml, Unusable } from './header.ts'
import { flag, toolLimitsOf } from './tool-limits.ts'
import type { Dialect } from './tool-names.ts'

const NAME_CHARS = 100
const NOTE_CHARS = 400

/** Commands, which a repository may not bring, and settings that we have no equal of. */
const NOT_APPLIED = {
  hooks: 'hooks',
  mcpservers: 'MCP servers',
  skills: 'skills',
  memory: 'memory',
  timeoutmins: 'time limit',
}

const SANDBOX_MODES = new Map<string, Sandbox | undefined>([
  ['readonly', 'read-only'],
  ['workspacewrite', 'workspace-write'],
  // A file can only narrow.
  ['dangerfullaccess', undefined],
])

function textAt(fields: Fields, key: string): string {
  const [value] = [fields.get(key)].flat()
  return typeof value === 'string' || typeof value === 'number' ? String(value).trim() : ''
}

function isSet(fields: Fields, key: string): boolean {
  const parsed = flag.safeParse(fields.get(fold(key)) ?? false)
  if (parsed.success) return parsed.data
  throw new Unusable(`Its "${key}" is neither true nor false. Correct it.`)
}

function sandboxOf(fields: Fields): Sandbox | undefined {
  if (isSet(fields, 'readonly') || fold(textAt(fields, 'permissionmode')) === 'plan') return 'read-only'
  const mode = fold(textAt(fields, 'sandboxmode'))
  if (!fields.has('sandboxmode') || SANDBOX_MODES.has(mode)) return SANDBOX_MODES.get(mode)
  throw new Unusable('Its "sandbox_mode" is not known. Use read-only, workspace-write or danger-full-access.')
}

/** Elsewhere than in opencode, `steps` is the author's own key, and often a plan. */
function stepsIn(fields: Fields, dialect: Dialect): string | undefined {
  const keys = ['maxturns', 'maxsteps', ...(dialect === 'opencode' ? ['steps'] : [])]
  return keys.map((key) => textAt(fields, key)).find(Boolean)
}

function checkOffered(fields: Fields): void {
  const off = ['disable', 'disabled', 'disable-model-invocation'].find((key) => isSet(fields, key))
  if (off) throw new Unusable(`It is disabled by "${off}" in its header. Remove that line to use it.`)
  if (fold(textAt(fields, 'kind')) === 'remote')
    throw new Unusable('It describes a remote agent, and only local ones can be run.')
}

/** `fileName` is the agent's name where the file gives none. Throws `Unusable`. */
export function definitionIn(
  text: string,
  dialect: Dialect,
  fileName: string,
): { name: string; definition: AgentDefinition } {
  const { fields, body } = dialect === 'codex' ? { fields: readToml(text), body: '' } : readMarkdown(text)
  if (fields.size === 0) throw new Unusable('Its header is empty. Give it a name and a description.')
  checkOffered(fields)
  const { filter, withheld } = toolLimitsOf(fields, dialect)
  // Copilot's `name` is for display, and opencode has none.
  const own = dialect === 'copilot' || dialect === 'opencode' ? '' : textAt(fields, 'name')
  const [model = ''] = textAt(fields, 'model').split('|')
  const skipped = Object.entries(NOT_APPLIED).flatMap(([key, what]) => (fields.has(key) ? [what] : []))
  const steps = stepsIn(fields, dialect)
  const maxSteps = z.int().positive().safeParse(Number(steps)).data
  if (steps && !maxSteps) skipped.push('its limit on turns, which is not a whole number above 0')
  const notes = [
    withheld.length > 0 && `It runs without these tools of its agent file: ${withheld.join(', ')}.`,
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
      preferredModel: ['', 'inherit'].includes(fold(model)) ? undefined : ellipsize(oneLine(model), NAME_CHARS),
      maxSteps,
      worktree: fold(textAt(fields, 'isolation')) === 'worktree' || undefined,
      notes: notes.flatMap((note) => (note ? [ellipsize(oneLine(note), NOTE_CHARS)] : [])),
    },
  }
}
