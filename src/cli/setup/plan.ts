import { variable } from '../../runtime/util/environment.ts'
import { locationsOf } from '../../config/locations.ts'
import { fold } from '../../config/spelling.ts'
import { findSdk } from '../../providers/claude-code/install.ts'
import { chooseModel } from '../../providers/in-process/models/choice.ts'
import { findProgram } from '../../providers/subprocess/find.ts'
import { asRefusal, Refusal } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { findHook, mergeApproval, mergeHook, removeHook } from './claude-settings.ts'
import type { Draft } from './draft.ts'
import { entryPath, mergeEntry } from './entry.ts'
import type { Host } from './hosts.ts'
import { ACP_PRESETS, checkFolder, checkModel, mergeSettings, providerManaged } from './own-settings.ts'
import { type Place, type Survey, survey } from './survey.ts'
import { neededVariables } from './variables.ts'

/** What is absent stays as it is. Paths are absolute. */
export interface Choices {
  workspace?: string
  folders?: string[]
  model?: string
  enable?: string[]
  approve?: boolean
  hook?: boolean
  installSdk?: boolean
}

export interface Plan {
  drafts: Draft[]
  dataDir: string
  notes: string[]
}

export function lacksSdk(context: Context): boolean {
  const command = context.settings.providers['claude-code']?.command ?? 'claude'
  return findProgram(command, context).path !== undefined && !findSdk(context.dataDir)
}

function presetNamed(typed: string): string {
  const name = ACP_PRESETS.find((preset) => preset === fold(typed).replace(/cli$/, ''))
  if (name) return name
  throw new Refusal('INVALID_ARGUMENT', `--enable takes ${ACP_PRESETS.join(' or ')}. Name one of them.`)
}

function checkFits(host: Host, { claudeFile }: Survey, { approve, hook }: Choices): void {
  if (hook !== undefined && !claudeFile)
    throw new Refusal('INVALID_ARGUMENT', `The wake hook is for Claude Code. Leave that flag out for ${host.title}.`)
  if (approve !== undefined && !claudeFile && !host.approval)
    throw new Refusal(
      'INVALID_ARGUMENT',
      `Setup leaves the approval of tools to ${host.title} itself. Leave that flag out.`,
    )
}

/** A host may withhold the variables that moved our folders, and its server would then use another store. */
function movedLocations({ dataDir, settingsFile, env }: Context): Record<string, string> {
  const usual = locationsOf({ HOME: env.HOME, USERPROFILE: env.USERPROFILE })
  return {
    ...(dataDir !== usual.dataDir && { SUBAGENT_DATA_DIR: dataDir }),
    ...(settingsFile !== usual.settingsFile && { SUBAGENT_CONFIG: settingsFile }),
  }
}

function modelNotes(context: Context, chosen: string | undefined): string[] {
  const { model } = context.settings
  if (model === undefined)
    return ['No model is set, so children run on your Claude Code or Codex login. --model sets one.']
  if (chosen !== undefined && chosen !== model)
    return ['SUBAGENT_MODEL is set in this shell and wins over the settings file. Unset it.']
  try {
    chooseModel(context, {})
    return []
  } catch (error) {
    return [asRefusal(error).detail]
  }
}

function variableNotes({ title, variables, env }: Host, names: string[]): string[] {
  if (names.length === 0) return []
  const listed = names.join(', ')
  if (variables !== 'withheld') return [`The server gets ${listed} from the environment in which ${title} starts.`]
  return [
    `${title} passes none of your variables on. Add ${listed} to the entry's "${env}" yourself, each with its value; setup keeps them. The .mcpb extension asks for the key instead.`,
  ]
}

/** Works out every change and saves none. */
export function plan(place: Place, choices: Choices): Plan {
  const { host, launch } = place
  const found = survey(place)
  const { hostFile, ownFile, claudeFile, given } = found
  checkFits(host, found, choices)
  const before = found.context()
  const model = choices.model === undefined ? undefined : checkModel(choices.model.trim(), before)
  const enable = [...new Set(choices.enable?.map(presetNamed))]
  mergeSettings(ownFile, { model, enable, folders: [...new Set(choices.folders?.map(checkFolder))] })

  const context = found.context()
  const moved = movedLocations(context)
  // A settings file that is named must exist.
  if (moved.SUBAGENT_CONFIG && !ownFile.exists) ownFile.text ||= '{}\n'
  const pinned = Object.fromEntries(Object.entries(moved).filter(([name]) => !variable(given, name)))
  if (choices.workspace !== undefined) pinned.SUBAGENT_WORKSPACE = checkFolder(choices.workspace)
  // The entry's own would win over the settings file.
  if (model !== undefined && variable(given, 'SUBAGENT_MODEL')) context.settings.model = pinned.SUBAGENT_MODEL = model
  const forwarded = neededVariables(context).filter((name) => !variable(given, name))
  // Only a new entry is approved unasked, so that a second run does not undo the user's choice.
  const approve = choices.approve ?? (hostFile.at(entryPath(host)) === undefined || undefined)
  mergeEntry(hostFile, host, { launch, settings: context.settings, forwarded, pinned, approve })

  const notes = [...modelNotes(context, model), ...variableNotes(host, forwarded), ...enable.map(providerManaged)]
  if (approve && (host.approval || claudeFile))
    notes.push(
      `${host.title} will call these tools without asking. Children are held by our sandbox (${context.settings.sandbox} in the settings), not by its own. --no-approve keeps its questions.`,
    )
  if (host.variables === 'withheld' && !variable({ ...given, ...pinned }, 'SUBAGENT_WORKSPACE'))
    notes.push(`${host.title} has no project folder, so children work in a scratch one. --workspace names yours.`)
  if (claudeFile) {
    if (approve !== undefined) mergeApproval(claudeFile, approve)
    const hook = choices.hook ?? (findHook(claudeFile, launch) && true)
    if (hook) mergeHook(claudeFile, launch, moved.SUBAGENT_DATA_DIR)
    else if (hook === false) removeHook(claudeFile, launch)
    else notes.push('--hook adds a Stop hook that wakes an idle conversation when one of its children settles.')
  }
  if (choices.installSdk === undefined && lacksSdk(context))
    notes.push('Children on Claude Code need the Claude Agent SDK. --install-sdk installs it, without its binary.')

  const drafts = [ownFile, hostFile, claudeFile ?? []].flat().filter((draft) => draft.isChanged || draft.shown !== '')
  return { drafts, dataDir: context.dataDir, notes }
}
