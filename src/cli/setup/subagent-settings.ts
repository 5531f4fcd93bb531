// Checks the user's choices and merges them into subagent-mcp's own settings file.

import { statSync } from 'node:fs'
import { parseJsonc } from '../../config/jsonc.ts'
import { readLayer } from '../../config/layer.ts'
import { normalizeWord } from '../../config/spelling.ts'
import { knowsModel } from '../../providers/in-process/models/endpoint/choice.ts'
import { BUILT_IN } from '../../providers/in-process/models/endpoint/endpoints.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import { EXAMPLE_MODEL } from '../../runtime/contract/example-model.ts'
import {
  type Context,
  defaultSandboxOf,
  type WrittenSettings,
  writtenSettings,
} from '../../runtime/contract/settings.ts'
import { isRecord } from '../../runtime/util/is-record.ts'
import { ellipsize } from '../../runtime/util/text.ts'
import type { Draft } from './draft.ts'
import type { ValuePath } from './value-paths.ts'

/** The built-in providers that speak ACP. Each is also the name of its program. */
export const ACP_PRESETS = ['gemini', 'opencode']

export function providerManagedWarning(name: string): string {
  return `"provider-managed" means that our sandbox does not hold a child on ${name}: that program's own settings decide what it may read, write and run.`
}

export const WINDOWS_COMMANDS_WARNING =
  'Windows has no sandbox for commands: with "windowsCommands", those of a child that may write have all your rights there.'

export function lacksCommands({ settings }: Context): boolean {
  return (
    process.platform === 'win32' &&
    settings.sandbox !== 'read-only' &&
    defaultSandboxOf(settings) !== 'full-access' &&
    !settings.windowsCommands
  )
}

export function parseSettings({ text, file }: Draft): WrittenSettings {
  return writtenSettings.parse(readLayer(parseJsonc(text, file), writtenSettings))
}

export function checkFolder(path: string): string {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return path
  throw new Refusal('INVALID_ARGUMENT', `${path} does not exist or is not a folder. Create it, or name another.`)
}

export function checkModel(model: string, context: Context): string {
  if (knowsModel(model, { ...context, settings: { ...context.settings, model } })) return model
  const endpoints = new Set([...BUILT_IN.keys(), ...Object.keys(context.settings.endpoints)])
  // A value with no slash may be a key that was pasted in the wrong place.
  const what = model.includes('/') ? `"${ellipsize(model, 80)}"` : 'The model'
  throw new Refusal(
    'INVALID_ARGUMENT',
    `${what} is not endpoint/model id, such as ${EXAMPLE_MODEL}. The endpoints are ${[...endpoints].join(', ')}; more can be defined in ${context.settingsFile}.`,
  )
}

/** Reuses the file's spelling of a key, such as `allowed_roots`, so that the key is not added twice. */
function pathAsSpelled(draft: Draft, parent: ValuePath, key: string): ValuePath {
  const holder = draft.at(parent)
  return [
    ...parent,
    Object.keys(isRecord(holder) ? holder : {}).find((had) => normalizeWord(had) === normalizeWord(key)) ?? key,
  ]
}

interface SettingsChanges {
  model?: string
  folders: string[]
  enable: string[]
  approvals?: WrittenSettings['approvals']
  windowsCommands?: boolean
}

export function mergeSettings(
  draft: Draft,
  { model, folders, enable, approvals, windowsCommands }: SettingsChanges,
): void {
  if (model !== undefined) {
    draft.addToPreview(['model'], model)
    draft.set(pathAsSpelled(draft, [], 'model'), model)
  }
  if (folders.length > 0) {
    draft.addToPreview(['allowedRoots'], folders)
    draft.addMissing(pathAsSpelled(draft, [], 'allowedRoots'), folders)
  }
  // The default is not written anew, since an older release refuses a file with a key that it does not know.
  const setUnlessDefault = (key: string, value: string | boolean | undefined, byDefault: string | boolean): void => {
    const path = pathAsSpelled(draft, [], key)
    if (value === undefined || (value === byDefault && draft.at(path) === undefined)) return
    draft.addToPreview([key], value)
    draft.set(path, value)
  }
  setUnlessDefault('approvals', approvals, 'never')
  setUnlessDefault('windowsCommands', windowsCommands, false)
  for (const name of enable) {
    draft.addToPreview(['providers', name, 'sandbox'], 'provider-managed')
    draft.set(pathAsSpelled(draft, [...pathAsSpelled(draft, [], 'providers'), name], 'sandbox'), 'provider-managed')
  }
}
