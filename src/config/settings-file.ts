import { readFileSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { errnoOf, messageOf, Refusal } from '../runtime/contract/errors.ts'
import { type Settings, type SettingsInput, settings } from '../runtime/contract/settings.ts'
import { decode } from '../runtime/util/decode.ts'
import { type Environment, variable } from '../runtime/util/environment.ts'
import { isRecord } from '../runtime/util/is-record.ts'
import { absolutePath } from './data-dir.ts'
import { parseJsonc } from './jsonc.ts'
import { type Layer, readLayer, validate } from './layer.ts'
import { locationsOf } from './locations.ts'
import { alternativesOf, canonicalValue } from './spelling.ts'

const MAX_BYTES = 1024 * 1024

const VARIABLES = [
  ['SUBAGENT_MODEL', 'model'],
  ['SUBAGENT_PROVIDER', 'provider'],
  ['SUBAGENT_SANDBOX', 'sandbox'],
] as const

const PATH_KEYS = ['allowedRoots', 'writableRoots', 'plugins'] as const

/** Those of release 0.1.0. A later tool gives way to a named agent that has its name. */
const BUILT_IN_TOOLS = [
  'subagent',
  'send_message',
  'interrupt_agent',
  'list_agents',
  'report',
  'wait_agent',
  'read_agent',
  'read_file',
  'write_file',
  'edit_file',
  'glob',
  'grep',
  'shell',
  'structured_output',
]

const OVERRIDES = 'the settings passed to the library'

/** The environment overrides the file, and `overrides` overrides both. Each must be valid by itself. */
export function readSettings(
  env: Environment,
  {
    cwd = process.cwd(),
    overrides = {},
    note,
  }: { cwd?: string; overrides?: SettingsInput; note?: (text: string) => void } = {},
): Settings {
  const { home, settingsFile } = locationsOf(env, cwd)
  const text = readText(settingsFile, variable(env, 'SUBAGENT_CONFIG') !== undefined)
  const file = readLayer(parseJsonc(text, settingsFile), settings, note)
  validate(settings, overrides, () => OVERRIDES)
  const layers = [file, ...variableLayers(env), overrides]
  const merged = validate(settings, layers.reduce(overlay), () => settingsFile)
  for (const key of PATH_KEYS) {
    const base = overrides[key] ? cwd : dirname(settingsFile)
    merged[key] = merged[key].map((path) => absolutePath(path, base, home))
  }
  checkToolNames(merged, (agent) => (overrides.agents?.[agent] ? OVERRIDES : settingsFile))
  return merged
}

function readText(file: string, explicit: boolean): string {
  const refusal = (detail: string): Refusal => new Refusal('BAD_CONFIG', `the settings file ${file} ${detail}`)
  try {
    const stats = statSync(file)
    if (!stats.isFile()) throw refusal('is not a regular file. Set SUBAGENT_CONFIG to a JSON file.')
    if (stats.size > MAX_BYTES) throw refusal('is over 1 MB. Shorten it, or set SUBAGENT_CONFIG to the right file.')
    return decode(readFileSync(file))
  } catch (error) {
    if (error instanceof Refusal) throw error
    if (errnoOf(error) !== 'ENOENT' && errnoOf(error) !== 'ENOTDIR') {
      throw refusal(`cannot be read (${messageOf(error)}). Make it readable, or set SUBAGENT_CONFIG to another file.`)
    }
    if (explicit) throw refusal('does not exist. Create it, or correct or unset SUBAGENT_CONFIG.')
    return ''
  }
}

function variableLayers(env: Environment): Layer[] {
  return VARIABLES.flatMap(([name, key]) => {
    const typed = variable(env, name)
    if (typed === undefined) return []
    const layer = { [key]: canonicalValue(typed, alternativesOf(settings.shape[key])) }
    validate(settings, layer, () => `the variable ${name}`)
    return [layer]
  })
}

/** `limits` and the records merge by key; an agent or an endpoint is replaced whole. */
function overlay(under: Layer, over: Layer): Layer {
  const given = (layer: Layer): [string, unknown][] => Object.entries(layer).filter(([, value]) => value !== undefined)
  const merged = { ...under }
  for (const [key, value] of given(over)) {
    const earlier = under[key]
    merged[key] = isRecord(earlier) && isRecord(value) ? { ...earlier, ...Object.fromEntries(given(value)) } : value
  }
  return merged
}

function checkToolNames({ agents }: Settings, sourceOf: (agent: string) => string): void {
  const owners = new Map(BUILT_IN_TOOLS.map((tool) => [tool, 'a built-in tool']))
  for (const [agent, { toolName }] of Object.entries(agents)) {
    if (toolName === undefined) continue
    const owner = owners.get(toolName)
    if (owner) {
      const fault = `agents.${agent}.toolName: "${toolName}" is already the name of ${owner}`
      throw new Refusal('BAD_CONFIG', `${sourceOf(agent)}: ${fault}. Choose another.`)
    }
    owners.set(toolName, `the tool of agents.${agent}`)
  }
}
