// Finds the Python environments that the parent uses for this project.

import { existsSync } from 'node:fs'
import { dirname, isAbsolute, join, posix } from 'node:path'
import { variable } from '../util/environment.ts'
import { homeOf, isWithin, nameIn } from '../util/paths.ts'
import { programFolders } from '../util/program-folders.ts'
import { userFolders } from '../util/user-folders.ts'
import { entryAt, isRealFolder, namesIn, readText, realPathIfAny } from './files.ts'
import { isUnder, type Job } from './job.ts'
import { editablesIn, sitesOf } from './python-paths.ts'

export interface Found {
  /** A real path. */
  from: string
  /** Its name in the source, unless it lies outside. */
  name?: string
  /** The folder whose commands use it, by its name in the source. */
  project: string
}

export const isVenv = (folder: string): boolean => existsSync(join(folder, 'pyvenv.cfg'))
const isEnvironment = (folder: string): boolean => isVenv(folder) || existsSync(join(folder, 'conda-meta'))

/** The preferred come first. */
export async function findEnvironments(job: Job): Promise<Found[]> {
  const { source, path, inherited, untracked, tracked, context } = job
  if (!tracked.some((name) => /\.py$|(^|\/)pyproject\.toml$/.test(name))) return []
  const at = (folder: string): Found[] => {
    const from = realPathIfAny(folder)
    if (from === undefined || !isEnvironment(from)) return []
    const name = nameIn(source, isWithin(source, folder) ? folder : from)
    const top = untracked.find((each) => isUnder(each, name))
    return [top === undefined ? { from, project: '.' } : { from, name, project: posix.dirname(top) }]
  }
  const usual = (name: string): number => Number(!/(^|\/)\.venv$/.test(name))
  const inSource = untracked.toSorted((a, b) => usual(a) - usual(b)).flatMap((name) => at(join(source, name)))
  // A worktree has its own copy of what the parent had activated.
  const active = inherited?.environments.map(({ folder }) => folder) ?? activatedVenvs(job)
  // Many people have conda's base activated all the time, so anything else goes before it.
  const conda = inherited ? undefined : variable(context.env, 'CONDA_PREFIX')
  let found = [...active.flatMap(at), ...inSource]
  if (found.length === 0 && !inherited) found = (await managedVenvs(job)).flatMap(at)
  if (conda && !found.some(({ from, project }) => project === '.' && isVenv(from))) found.push(...at(conda))
  return found
    .filter(({ from }, index) => found.findIndex((other) => other.from === from) === index)
    .filter(({ name, project }) => isRealFolder(join(path, project)) && !(name && entryAt(join(path, name))))
}

function foldersOnPath({ context: { env } }: Job): string[] {
  return programFolders(env)
}

function activatedVenvs(job: Job): string[] {
  const named = ['VIRTUAL_ENV', 'UV_PROJECT_ENVIRONMENT'].flatMap((name) => variable(job.context.env, name) ?? [])
  return [...named, ...foldersOnPath(job).map(dirname)].filter((each) => isAbsolute(each) && isVenv(each)).slice(0, 1)
}

function entriesOf(folder: string | undefined): string[] {
  return folder === undefined ? [] : namesIn(folder).map((name) => join(folder, name))
}

/** The project's environment among those that Poetry, Pipenv and virtualenvwrapper keep. A desktop host activates none. */
async function managedVenvs(job: Job): Promise<string[]> {
  const { env } = job.context
  const home = homeOf(env)
  const folders = [
    variable(env, 'POETRY_VIRTUALENVS_PATH'),
    variable(env, 'WORKON_HOME'),
    join(variable(env, 'XDG_CACHE_HOME') ?? join(home, '.cache'), 'pypoetry/virtualenvs'),
    join(home, 'Library/Caches/pypoetry/virtualenvs'),
    join(userFolders(env, home).data, 'pypoetry/Cache/virtualenvs'),
    join(home, '.local/share/virtualenvs'),
    join(home, '.virtualenvs'),
  ]
  for (const folder of folders.flatMap(entriesOf).filter(isVenv)) {
    const project = (await readText(job, join(folder, '.project')))?.trim()
    if (project && realPathIfAny(project) === job.source) return [folder]
    for (const site of sitesOf(folder)) if ((await editablesIn(job, site)).length > 0) return [folder]
  }
  return []
}

/** Where `pip install -e` writes without a virtual environment: beside a Python on the PATH, in pyenv, or in the home. */
export function sharedSites(job: Job): string[] {
  const { env } = job.context
  const home = homeOf(env)
  const prefixes = [
    ...foldersOnPath(job).flatMap((folder) => [folder, dirname(folder)]),
    ...entriesOf(join(variable(env, 'PYENV_ROOT') ?? join(home, '.pyenv'), 'versions')),
    variable(env, 'PYTHONUSERBASE') ?? join(home, '.local'),
  ]
  return [
    ...[...new Set(prefixes)].flatMap(sitesOf),
    ...entriesOf(join(home, 'Library/Python')).map((folder) => join(folder, 'lib/python/site-packages')),
    ...entriesOf(join(userFolders(env, home).config, 'Python')).map((folder) => join(folder, 'site-packages')),
  ]
}
