// What must not be copied into a worktree: a copy would lose the cover that the path policy gives the original. This
// errs towards hiding, and a test holds it to the policy.

import { basename, dirname, join, sep } from 'node:path'
import { BACKUPS_FOLDER, defaultLocations, HOST_FILES } from '../contract/config-files.ts'
import { credentialStores } from '../contract/credential-stores.ts'
import { endpointKeyNames, mayHoldSecret } from '../contract/secrets.ts'
import type { Context } from '../contract/settings.ts'
import { worktreeAround } from '../git/layout.ts'
import { foldPath } from '../util/path-spellings.ts'
import { homeOf, isWithin } from '../util/paths.ts'
import { entryAt, namesIn, readText, realPathIfAny } from './files.ts'
import type { Hidden } from './job.ts'

const MAX_SCANNED_BYTES = 256 * 1024
const NOTHING: Hidden = { covers: () => false, touches: () => false }

/** `folders` are those of the source in which a host's project files are looked for, besides its top and above. */
export async function hiddenFrom(
  { path, source, context }: { path: string; source: string; context: Context },
  folders: string[] = [],
): Promise<Hidden> {
  const data = realPathIfAny(context.dataDir) ?? context.dataDir
  const scratch = join(data, 'scratch')
  const open = [path, worktreeAround(source, data) ?? [], isWithin(scratch, source) ? scratch : []].flat()
  const keyFiles = await projectKeyFiles(
    [source, context.workspace, ...context.settings.allowedRoots, ...folders],
    context,
  )
  const secrets = ['/proc', ...userFiles(context), ...keyFiles].flatMap((each) => realPathIfAny(each) ?? []).map(fold)
  const covers = (asked: string): boolean => {
    const folded = fold(asked)
    if (secrets.some((secret) => folded.startsWith(secret))) return true
    return folded.startsWith(fold(data)) && !open.some((folder) => isWithin(folder, asked))
  }
  return {
    covers,
    touches: (folder) => covers(folder) || [...secrets, fold(data)].some((secret) => secret.startsWith(fold(folder))),
  }
}

/** Some file systems ignore case and Unicode form. The separator at the end lets a prefix stand for "lies in". */
function fold(path: string): string {
  return foldPath(join(path, sep))
}

function userFiles({ env, settingsFile }: Context): string[] {
  const hosts = Object.values(HOST_FILES)
  // A key stays in the default place after a variable has moved the file.
  return [env, { HOME: env.HOME, USERPROFILE: env.USERPROFILE }].flatMap((each) => {
    const defaults = defaultLocations(each, homeOf(each))
    return [
      ...credentialStores(homeOf(env), env),
      ...[settingsFile, defaults.settingsFile, ...hosts.map((host) => host.main(each))].flatMap(withVariants),
      ...hosts.flatMap((host) => host.others(each)),
      join(defaults.dataDir, BACKUPS_FOLDER),
    ]
  })
}

/** The file, and those beside it or its target that have its name in theirs, as backups do. */
function withVariants(file: string): string[] {
  return [...new Set([file, realPathIfAny(file) ?? file])].flatMap((each) =>
    namesIn(dirname(each))
      .filter((name) => name.includes(basename(each)))
      .map((name) => join(dirname(each), name)),
  )
}

async function projectKeyFiles(folders: string[], { settings }: Context): Promise<string[]> {
  const all = new Set(folders)
  for (const folder of all) all.add(dirname(folder))
  const names = Object.values(HOST_FILES).flatMap((host): string[] => host.project)
  const found: string[] = []
  for (const folder of all) {
    const present = namesIn(folder)
    const likely = names.filter((name) => present.some((entry) => entry.includes(name.replace(/\/.*/, ''))))
    for (const file of likely.flatMap((name) => withVariants(join(folder, name)))) {
      const entry = entryAt(realPathIfAny(file) ?? file)
      if (!entry?.isFile()) continue
      const text = entry.size > MAX_SCANNED_BYTES ? undefined : await readText({ hidden: NOTHING }, file)
      if (text === undefined || mayHoldSecret(text, endpointKeyNames(settings))) found.push(file)
    }
  }
  return found
}
