import { readFileSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { errnoOf, messageOf, Refusal } from '../runtime/contract/errors.ts'
import { endpointKeyNames } from '../runtime/contract/secrets.ts'
import {
  defaultSandboxOf,
  isWider,
  narrower,
  type Settings,
  type SettingsInput,
  sandbox,
  settings,
  writtenSettings,
} from '../runtime/contract/settings.ts'
import { decode } from '../runtime/util/decode.ts'
import { type Environment, variable } from '../runtime/util/environment.ts'
import { isShortage } from '../runtime/util/errno.ts'
import { isRecord } from '../runtime/util/is-record.ts'
import { withSpare } from '../runtime/util/shortage.ts'
import { absolutePath } from './data-dir.ts'
import { tickOf, typedSettings, unusedAnswers, withAnswers } from './form-answers.ts'
import { parseJsonc } from './jsonc.ts'
import { type Layer, readLayer, validate } from './layer.ts'
import { locationsOf } from './locations.ts'
import { alternativesOf, canonicalValue } from './spelling.ts'
import { entriesFor, entriesOf, type WorkspaceEntry } from './workspace-entries.ts'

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

export interface ReadOptions {
  cwd?: string
  overrides?: SettingsInput
  /** The real path by which entries of `workspaces` are chosen. Without it none applies. */
  project?: string
}

export interface Reading {
  settings: Settings
  /** The parts of the file that are not used. */
  notes: string[]
  entries: (WorkspaceEntry & { applies: boolean })[]
  /** The variables of every endpoint that is written, also in another project's entry or under one that replaces it. */
  keyNames: string[]
}

/** One origin of settings. `base` is where its relative paths start. */
interface Source {
  name: string
  base: string
  layer: Layer
  isEntry?: boolean
}

/**
 * The file and SUBAGENT_SETTINGS with their entries for the project, the other variables and `overrides`, each laid over those before it.
 * Each must be valid by itself.
 */
export function readingOf(env: Environment, { cwd = process.cwd(), overrides = {}, project }: ReadOptions): Reading {
  const { home, settingsFile } = locationsOf(env, cwd)
  const text = readText(settingsFile, variable(env, 'SUBAGENT_CONFIG') !== undefined)
  const notes: { text: string; key?: PropertyKey }[] = []
  const addNote = (note: string, [, key]: readonly PropertyKey[]): void => void notes.push({ text: note, key })
  const file = readLayer(parseJsonc(text, settingsFile), writtenSettings, addNote)
  validate(writtenSettings, overrides, () => OVERRIDES)

  const entries: Reading['entries'] = []
  const withEntries = ({ name, base, layer }: Source): Source[] => {
    const all = entriesOf(layer, home)
    const applied = project === undefined ? [] : entriesFor(project, all)
    entries.push(...all.map((entry) => ({ ...entry, applies: applied.some(({ key }) => key === entry.key) })))
    return [
      { name, base, layer: { ...layer, workspaces: undefined } },
      ...applied.map((entry) => ({
        name: `${name}: workspaces.${entry.key}`,
        base,
        layer: entry.layer,
        isEntry: true,
      })),
    ]
  }
  const fromFile = [{ name: settingsFile, layer: file }, typedSettings(env, addNote)].flatMap((written) =>
    withEntries({ ...written, base: dirname(settingsFile) }),
  )
  const sources = [
    ...fromFile,
    ...variableLayers(env).map((layer) => ({
      name: 'the environment',
      base: cwd,
      layer: heldToEntries(layer, fromFile),
    })),
    { name: 'the environment', base: cwd, layer: windowsConsent(env, fromFile) },
    ...withEntries({ name: OVERRIDES, base: cwd, layer: overrides }),
  ]

  const merged = withAnswers(mergedOf(sources), env, overrides)
  const sourceOf = (gives: (layer: Layer) => unknown): Source | undefined =>
    sources.findLast(({ layer }) => gives(layer))
  for (const key of PATH_KEYS)
    merged[key] = merged[key].map((path) => absolutePath(path, sourceOf((layer) => layer[key])?.base ?? cwd, home))
  checkToolNames(merged, (agent) => sourceOf(({ agents }) => isRecord(agents) && agents[agent])?.name ?? settingsFile)
  checkDefaultSandbox(merged, sources)
  // A default that says nothing is left out, so that a runtime of release 0.1.0 has no cause to hold work up.
  if (defaultSandboxOf(merged) === merged.sandbox) delete merged.defaultSandbox
  if (!merged.windowsCommands) delete merged.windowsCommands
  const isHere = (key: PropertyKey | undefined): boolean =>
    key === undefined || entries.some((entry) => entry.applies && entry.key === key)
  return {
    settings: merged,
    notes: [...notes.flatMap(({ text: note, key }) => (isHere(key) ? [note] : [])), ...unusedAnswers(merged, env)],
    entries,
    keyNames: [...sources, ...entries].flatMap(({ layer: { endpoints } }) =>
      endpointKeyNames(settings.parse({ endpoints })),
    ),
  }
}

export function readSettings(env: Environment, options: ReadOptions = {}): Settings {
  return readingOf(env, options).settings
}

function mergedOf(sources: readonly Source[]): Settings {
  return settings.parse(sources.reduce((under, { layer }) => overlay(under, layer), {}))
}

/** A host's SUBAGENT_SANDBOX is for all projects, so it does not undo the ceiling that the user gave to one. */
function heldToEntries(layer: Layer, sources: readonly Source[]): Layer {
  const ceiling = sources.findLast((source) => source.isEntry && source.layer.sandbox)?.layer.sandbox
  if (!layer.sandbox || !ceiling) return layer
  return { sandbox: narrower(sandbox.parse(layer.sandbox), sandbox.parse(ceiling)) }
}

/** Nor does its consent to commands undo a project's refusal. */
function windowsConsent(env: Environment, sources: readonly Source[]): Layer {
  const given = tickOf(env, 'windows_commands')
  const entry = sources.findLast((source) => source.isEntry && source.layer.windowsCommands !== undefined)
  return { windowsCommands: given && entry?.layer.windowsCommands !== false }
}

/** A ceiling that is lowered later, as by a child's SUBAGENT_SANDBOX, takes the default down with it. */
function checkDefaultSandbox({ sandbox: ceiling, defaultSandbox }: Settings, sources: readonly Source[]): void {
  if (defaultSandbox === undefined || !isWider(defaultSandbox, ceiling)) return
  const upToIt = sources.slice(0, sources.findLastIndex(({ layer }) => layer.defaultSandbox) + 1)
  const most = mergedOf(upToIt).sandbox
  if (!isWider(defaultSandbox, most)) return
  throw new Refusal(
    'BAD_CONFIG',
    `${upToIt.at(-1)?.name}: defaultSandbox "${defaultSandbox}" is wider than sandbox "${most}", the most that a child may have. Lower "defaultSandbox", or raise "sandbox".`,
  )
}

function readText(file: string, explicit: boolean): string {
  const refusal = (detail: string): Refusal => new Refusal('BAD_CONFIG', `the settings file ${file} ${detail}`)
  try {
    const stats = statSync(file)
    if (!stats.isFile()) throw refusal('is not a regular file. Set SUBAGENT_CONFIG to a JSON file.')
    if (stats.size > MAX_BYTES) throw refusal('is over 1 MB. Shorten it, or set SUBAGENT_CONFIG to the right file.')
    return decode(withSpare(() => readFileSync(file)))
  } catch (error) {
    if (error instanceof Refusal || isShortage(error)) throw error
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
