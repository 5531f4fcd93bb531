// The variables that make commands in a worktree use its own code and dependencies, and not the parent's.

import { existsSync } from 'node:fs'
import { delimiter, dirname, isAbsolute, join } from 'node:path'
import type { Context } from '../contract/settings.ts'
import { worktreeAround } from '../git/layout.ts'
import { isWithin } from '../util/paths.ts'
import { programFolders } from '../util/program-folders.ts'
import { realPathIfAny } from './files.ts'
import { movedThroughLinks } from './moves.ts'
import { SCRIPTS } from './python-paths.ts'
import { type ReadyRecord, readRecord } from './record.ts'

/** Variables whose paths say where code is found. They are listed, since any other may be one that is withheld. */
const FINDS_CODE = [
  'NODE_PATH PYTHONPATH MYPYPATH VIRTUAL_ENV UV_PROJECT UV_PROJECT_ENVIRONMENT UV_PYTHON PIPENV_PIPFILE',
  'BUNDLE_GEMFILE RUBYLIB PERL5LIB CLASSPATH GOWORK CARGO_TARGET_DIR',
].flatMap((group) => group.split(' '))

/**
 * To lay over the environment of the commands that run at `cwd`, a real path. Empty outside a worktree. The PATH gains
 * folders that the child can write, so give it to nothing that runs outside the child's sandbox.
 */
export function worktreeVariables(cwd: string, { env, dataDir }: Context): Record<string, string> {
  const worktree = worktreeAround(cwd, realPathIfAny(dataDir) ?? dataDir)
  const record = worktree === undefined ? undefined : readRecord(worktree)
  if (worktree === undefined || !record) return {}
  const own = (path: string): string =>
    isAbsolute(path) && !isWithin(worktree, path) ? (movedThroughLinks(record.moves, path) ?? path) : path
  const variables: Record<string, string> = {}
  const set = (name: string, paths: string[]): void => {
    const value = [...new Set(paths)].join(delimiter)
    if (value !== (env[name] ?? '')) variables[name] = value
  }
  const ownPaths = (name: string): string[] => (env[name] ? env[name].split(delimiter).map(own) : [])
  for (const name of FINDS_CODE) set(name, ownPaths(name))

  const environment = environmentAt(cwd, worktree, record)
  if (environment) variables.VIRTUAL_ENV = environment
  set('PYTHONPATH', [...ownPaths('PYTHONPATH'), ...record.pythonPath])

  const given = programFolders(env)
  // A folder of tools that the worktree was not given is still of use, unless they run the parent's packages.
  const runsPackages = (folder: string): boolean =>
    folder.includes('node_modules') || existsSync(join(folder, '..', 'pyvenv.cfg'))
  const folders = given.map((folder) => {
    const inside = own(folder)
    return inside === folder || existsSync(inside) || runsPackages(folder) ? inside : folder
  })
  if (environment) folders.unshift(join(environment, SCRIPTS))
  if (folders.join() !== given.join()) set('PATH', folders)

  // pnpm 11 reads the second name.
  if (record.pnpmStore) variables.npm_config_store_dir = variables.pnpm_config_store_dir = record.pnpmStore
  return variables
}

/** The nearest Python environment, which the setup or the child may have made. Else the preferred one. */
function environmentAt(cwd: string, worktree: string, { environments }: ReadyRecord): string | undefined {
  const exists = (folder: string): boolean => existsSync(join(folder, 'pyvenv.cfg'))
  for (let folder = cwd; isWithin(worktree, folder); folder = dirname(folder)) {
    const given = environments.filter(({ project }) => project === folder).map((each) => each.folder)
    const found = [...given, join(folder, '.venv'), join(folder, 'venv')].find(exists)
    if (found) return found
  }
  return environments.map(({ folder }) => folder).find(exists)
}
