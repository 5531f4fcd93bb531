// Gives a worktree its own copy of each node_modules.

import { basename, dirname, join, posix, sep } from 'node:path'
import { copyFolder } from './copy.ts'
import { editText, entryAt, isRealFolder, realPathIfAny } from './files.ts'
import { attempt, type Job, quoted } from './job.ts'
import { textMover } from './moves.ts'

/** pnpm's store for a worktree. The user's is not writable in a sandbox, and its files are the parent's own. */
const STORE = '.pnpm-store'
/** Caches can be huge, change all the time, and hold what was built from the parent's code. */
const SKIPPED = ['.cache', '.vite', '.vite-temp', '.vitest', '.tmp', STORE]
/** One of these is in every folder that a package manager has installed into. */
const MARKS = ['.package-lock.json', '.modules.yaml', '.yarn-integrity', '.yarn-state.yml', '.bin']
/** pnpm's records, and the scripts that it and Windows have in place of links. They hold whole paths. */
const HOLDS_PATHS = /^\.modules\.yaml$|^\.pnpm-workspace-state[^\\/]*\.json$|(^|[\\/])\.bin[\\/][^\\/]+$/

export async function provideNodeModules(job: Job): Promise<void> {
  const folders = nodeModulesOf(job).map((name) => {
    return { name, from: realPathIfAny(join(job.source, name)), to: join(job.path, name) }
  })
  // One may be a link to a folder elsewhere, which the others then link to.
  for (const { name, from, to } of folders) {
    const isLink = from !== undefined && from !== join(job.source, name)
    if (isLink && isInstalled(from) && !folders.some((other) => join(job.source, other.name) === from)) {
      job.record.moves.push({ from, to })
    }
  }
  for (const { name, from, to } of folders) {
    await attempt(job, { what: quoted(name), fix: 'Install the dependencies there.' }, async () => {
      if (from === undefined || !isInstalled(from)) throw new Error("the parent's is a link to no installed packages")
      const copy = await copyFolder(job, from, to, SKIPPED)
      job.provided.push(name)
      job.links.push(...copy.links)
      const move = textMover([...job.record.moves, { from, to }])
      for (const file of copy.files.filter((each) => HOLDS_PATHS.test(each))) await editText(job, join(to, file), move)
      await editText(job, join(to, '.modules.yaml'), (text) => withOwnStore(job, to, text))
    })
  }
}

/** Those of the source for which the worktree has a place, outermost first. */
function nodeModulesOf({ path, source, untracked }: Job): string[] {
  return untracked
    .filter((name) => posix.basename(name) === 'node_modules' && !entryAt(join(source, name))?.isFile())
    .filter((name) => isRealFolder(dirname(join(path, name))) && !entryAt(join(path, name)))
    .sort((a, b) => a.split('/').length - b.split('/').length)
}

function isInstalled(folder: string): boolean {
  return basename(folder) === 'node_modules' || MARKS.some((mark) => entryAt(folder + sep + mark))
}

/** pnpm purges a node_modules that names another store than the one it uses. The record is YAML or JSON. */
function withOwnStore({ record }: Job, folder: string, text: string): string {
  return text.replace(
    /^( *"?storeDir"?: ).*[\\/](v\d+)["']?(,?)$/m,
    (_, key: string, version: string, comma: string) => {
      record.pnpmStore ??= join(folder, STORE)
      return key + JSON.stringify(join(record.pnpmStore, version)) + comma
    },
  )
}
