import { existsSync } from 'node:fs'
import { basename, join } from 'node:path'
import { normalizeWord } from '../../config/spelling.ts'
import { LEAVE_JOB } from '../../daemon/entry.ts'
import { chooseModel } from '../../providers/in-process/models/endpoint/choice.ts'
import { claudeDesktopFolders } from '../../runtime/contract/config-files.ts'
import { asRefusal, Refusal } from '../../runtime/contract/errors.ts'
import type { Context, Settings } from '../../runtime/contract/settings.ts'
import { variable } from '../../runtime/util/environment.ts'
import { mergeApproval } from './claude-approval.ts'
import { type CurrentConfig, movedLocations, readCurrentConfig, type SetupTarget } from './current-config.ts'
import type { FileDraft } from './file-draft.ts'
import type { Host } from './hosts.ts'
import { notesOnPaths } from './lasting-path.ts'
import { entryPath, mergeEntry } from './server-entry.ts'
import {
  ACP_PRESETS,
  checkFolder,
  checkModel,
  lacksCommands,
  mergeSettings,
  providerManagedWarning,
  WINDOWS_COMMANDS_WARNING,
} from './subagent-settings.ts'
import { neededVariables } from './variables.ts'
import type { Hook } from './wake/hook.ts'

/** From flags and answers. An absent choice changes nothing. Paths are absolute. */
export interface Choices {
  workspace?: string
  folders?: string[]
  model?: string
  enable?: string[]
  approve?: boolean
  approvals?: Settings['approvals']
  windowsCommands?: boolean
  hook?: boolean
  installSdk?: boolean
}

export interface DraftedChanges {
  drafts: FileDraft[]
  /** As it will be once the drafts are saved. */
  context: Context
  notes: string[]
}

function presetNamed(typed: string): string {
  const name = ACP_PRESETS.find((preset) => preset === normalizeWord(typed).replace(/cli$/, ''))
  if (name) return name
  throw new Refusal('INVALID_ARGUMENT', `--enable takes ${ACP_PRESETS.join(' or ')}. Name one of them.`)
}

function checkFlagsApply(host: Host, { claudeDraft, hook }: CurrentConfig, choices: Choices): void {
  if (choices.hook !== undefined && !hook)
    throw new Refusal(
      'INVALID_ARGUMENT',
      `The wake hook is for Claude Code, Codex, Gemini CLI and opencode. Leave that flag out for ${host.title}.`,
    )
  if (choices.approve !== undefined && !claudeDraft && !host.approval)
    throw new Refusal(
      'INVALID_ARGUMENT',
      `Setup leaves the approval of tools to ${host.title} itself. Leave that flag out.`,
    )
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

/** The app's own Edit Config button opens the covered file, and release 0.1.0 wrote to it. */
function coveredFileNotes({ host, env }: SetupTarget, file: string): string[] {
  const [, covered] = claudeDesktopFolders(env).map((folder) => join(folder, basename(file)))
  if (host.name !== 'claude-desktop' || covered === undefined || covered === file || !existsSync(covered)) return []
  return [`${host.title} reads ${file}, and not ${covered}. Move any keys or servers that you put there.`]
}

/** One that is there is brought up to date. Returns notes. */
function settleHook(hook: Hook, asked: boolean | undefined): string[] {
  if (asked === false) {
    hook.remove()
    return hook.isInstalled ? ['--no-hook removes all that --hook added, so nothing wakes an idle conversation.'] : []
  }
  if (asked ?? hook.isInstalled) hook.install()
  return hook.isInstalled ? [] : [`--hook ${hook.does}.`]
}

/** Works out every change and saves none. */
export function draftChanges(target: SetupTarget, choices: Choices): DraftedChanges {
  const { host, serverCommand } = target
  const current = readCurrentConfig(target)
  const { hostDraft, settingsDraft, claudeDraft, entryVariables, hook } = current
  checkFlagsApply(host, current, choices)
  const before = current.context()
  const model = choices.model === undefined ? undefined : checkModel(choices.model.trim(), before)
  const enable = [...new Set(choices.enable?.map(presetNamed))]
  const folders = [...new Set(choices.folders?.map(checkFolder))]
  const { approvals, windowsCommands } = choices
  mergeSettings(settingsDraft, { model, enable, folders, approvals, windowsCommands })

  const context = current.context()
  const moved = movedLocations(context)
  // The server refuses to start if SUBAGENT_CONFIG names a missing file.
  if (moved.SUBAGENT_CONFIG && !settingsDraft.exists) settingsDraft.text ||= '{}\n'
  const literal = Object.fromEntries(Object.entries(moved).filter(([name]) => !variable(entryVariables, name)))
  if (choices.workspace !== undefined) literal.SUBAGENT_WORKSPACE = checkFolder(choices.workspace)
  if (host.hasJob && process.platform === 'win32' && !variable(entryVariables, LEAVE_JOB)) literal[LEAVE_JOB] = '1'
  // SUBAGENT_MODEL in the entry would override the settings file, so it is updated too.
  if (model !== undefined && variable(entryVariables, 'SUBAGENT_MODEL'))
    context.settings.model = literal.SUBAGENT_MODEL = model
  if (windowsCommands !== undefined && variable(entryVariables, 'SUBAGENT_WINDOWS_COMMANDS'))
    literal.SUBAGENT_WINDOWS_COMMANDS = String(windowsCommands)
  const forwarded = neededVariables(context).filter((name) => !variable(entryVariables, name))
  // Only a new entry is approved by default, so that a second run does not undo the user's choice.
  const approve = choices.approve ?? (hostDraft.at(entryPath(host)) === undefined || undefined)
  mergeEntry(hostDraft, host, { serverCommand, settings: context.settings, forwarded, literal, approve })

  const notes = [
    ...modelNotes(context, model),
    ...variableNotes(host, forwarded),
    ...enable.map(providerManagedWarning),
    ...notesOnPaths(serverCommand),
    ...coveredFileNotes(target, hostDraft.file),
  ]
  if (approve && (host.approval || claudeDraft))
    notes.push(
      `${host.title} will call these tools without asking. Children are held by our sandbox (${context.settings.sandbox} in the settings), not by its own. --no-approve keeps its questions.`,
    )
  if (context.settings.approvals !== 'ask' && choices.approvals === undefined)
    notes.push('--approvals ask lets a child ask you for one more folder or domain.')
  if (windowsCommands) notes.push(WINDOWS_COMMANDS_WARNING)
  else if (windowsCommands === undefined && lacksCommands(context))
    notes.push('Children cannot run tests or a check yet. --windows-commands allows that, with no sandbox.')
  if (host.variables === 'withheld' && !variable({ ...entryVariables, ...literal }, 'SUBAGENT_WORKSPACE'))
    notes.push(`${host.title} has no project folder, so children work in a scratch one. --workspace names yours.`)
  if (literal[LEAVE_JOB])
    notes.push(
      `${LEAVE_JOB}=1 has Windows start the shared runtime apart from ${host.title}, through WMI, so that it does not end with a conversation. Set it to 0 to keep it inside.`,
    )
  if (claudeDraft && approve !== undefined) mergeApproval(claudeDraft, approve)
  if (hook) notes.push(...settleHook(hook, choices.hook))

  const drafts = [settingsDraft, hostDraft, claudeDraft ?? [], hook?.files ?? []]
    .flat()
    .filter((draft) => draft.isChanged || draft.preview !== '')
  return { drafts, context, notes }
}
