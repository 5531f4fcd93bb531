import { statSync } from 'node:fs'
import { parseJsonc } from '../../config/jsonc.ts'
import { isLayer, layerOf } from '../../config/layer.ts'
import { fold } from '../../config/spelling.ts'
import { knowsModel } from '../../providers/in-process/models/choice.ts'
import { BUILT_IN } from '../../providers/in-process/models/endpoints.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import { EXAMPLE_MODEL } from '../../runtime/contract/example-model.ts'
import { type Context, type Settings, settings } from '../../runtime/contract/settings.ts'
import { ellipsize } from '../../runtime/util/text.ts'
import type { Path } from './changes.ts'
import type { Draft } from './draft.ts'

/** The built-in providers that speak ACP. Each is also the name of its program. */
export const ACP_PRESETS = ['gemini', 'opencode']

export function providerManaged(name: string): string {
  return `"provider-managed" means that our sandbox does not hold a child on ${name}: that program's own settings decide what it may read, write and run.`
}

export function settingsIn({ text, file }: Draft): Settings {
  return settings.parse(layerOf(parseJsonc(text, file), settings))
}

export function checkFolder(path: string): string {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return path
  throw new Refusal('INVALID_ARGUMENT', `${path} does not exist or is not a folder. Create it, or name another.`)
}

export function checkModel(model: string, context: Context): string {
  if (knowsModel(model, { ...context, settings: { ...context.settings, model } })) return model
  const endpoints = new Set([...BUILT_IN.keys(), ...Object.keys(context.settings.endpoints)])
  // What has no slash may be a key that was pasted in the wrong place.
  const what = model.includes('/') ? `"${ellipsize(model, 80)}"` : 'The model'
  throw new Refusal(
    'INVALID_ARGUMENT',
    `${what} is not endpoint/model id, such as ${EXAMPLE_MODEL}. The endpoints are ${[...endpoints].join(', ')}; more can be defined in ${context.settingsFile}.`,
  )
}

/** The file may spell a key of ours in its own way, and must not get it twice. */
function spelled(draft: Draft, parent: Path, key: string): Path {
  const holder = draft.at(parent)
  return [...parent, Object.keys(isLayer(holder) ? holder : {}).find((had) => fold(had) === fold(key)) ?? key]
}

export function mergeSettings(
  draft: Draft,
  { model, folders, enable }: { model?: string; folders: string[]; enable: string[] },
): void {
  if (model !== undefined) {
    draft.ask(['model'], model)
    draft.set(spelled(draft, [], 'model'), model)
  }
  if (folders.length > 0) {
    draft.ask(['allowedRoots'], folders)
    draft.fill(spelled(draft, [], 'allowedRoots'), folders)
  }
  for (const name of enable) {
    draft.ask(['providers', name, 'sandbox'], 'provider-managed')
    draft.set(spelled(draft, [...spelled(draft, [], 'providers'), name], 'sandbox'), 'provider-managed')
  }
}
