import { foreignShareOf } from '../util/path-spellings.ts'
import { homeOf } from '../util/paths.ts'
import { settingsPlace } from './extension-form.ts'
import type { Context } from './settings.ts'

/** Why a model or a repository may not name this absolute path. Only the user's own folders make a share known. */
export function whyNotOnShare(path: string, context: Context): string | undefined {
  const { workspace, dataDir, env, settings } = context
  const places = [workspace, dataDir, homeOf(env), ...settings.allowedRoots, ...settings.writableRoots]
  const share = foreignShareOf(path, places)
  const fix = `The user can copy it to this computer, or add its folder to allowedRoots in ${settingsPlace(context)}.`
  return share && `it is on the network share ${share}, which was not contacted. ${fix}`
}
