// Says what a worktree's tests will trip over although everything was copied that could be.

import { existsSync } from 'node:fs'
import { dirname, join, posix, relative } from 'node:path'
import * as z from 'zod'
import { isWithin, nameIn } from '../util/paths.ts'
import { orUndefined, readText } from './files.ts'
import { isUnder, type Job, quoted } from './job.ts'

const NODE_LOCKS = {
  'pnpm-lock.yaml': 'pnpm install',
  'yarn.lock': 'yarn install',
  'bun.lock': 'bun install',
  'bun.lockb': 'bun install',
  'package-lock.json': 'npm install',
  'npm-shrinkwrap.json': 'npm install',
}
const PYTHON_LOCKS = {
  'uv.lock': 'uv sync',
  'poetry.lock': 'poetry install',
  'pdm.lock': 'pdm sync',
  'Pipfile.lock': 'pipenv sync',
  'requirements.txt': 'pip install -r requirements.txt',
}
const INSTALLS = new Map(Object.entries({ ...NODE_LOCKS, ...PYTHON_LOCKS }))
/** Projects in these folders are seldom installed, and nobody misses them. */
const ASIDE =
  /(^|\/)(\.[^/]+|_*(tests?|fixtures?)_*|e2e|examples?|samples?|templates?|bench(marks?)?|docs?|vendor|node_modules)\//

const versions = z.record(z.string(), z.unknown()).catch({})
const manifest = z.looseObject({ dependencies: versions, devDependencies: versions, optionalDependencies: versions })

/** Whether a change to this file may call for an install. */
export function namesDependencies(path: string): boolean {
  const name = posix.basename(path)
  return INSTALLS.has(name) || ['package.json', 'pyproject.toml'].includes(name)
}

export async function noteGaps(job: Job): Promise<void> {
  await noteUninstalled(job)
  await notePythonUninstalled(job)
  await noteOtherLocks(job)
  await noteLinks(job)
  const committed = job.tracked.filter((name) => posix.basename(name) === 'node_modules')
  if (committed.length > 0) {
    job.notes.push(
      `The commit has a link or a file at ${quoted(...committed)}, so no packages were copied there, and it may lead to the parent's. Remove it with "git rm".`,
    )
  }
  const vendored = job.untracked.filter(
    (name) => posix.basename(name) === 'vendor' && !existsSync(join(job.path, name)),
  )
  if (vendored.length > 0) {
    job.notes.push(
      `The worktree lacks ${quoted(...vendored)}. If the tests need that, name it in the setting worktree.copy.`,
    )
  }
}

async function manifestIn(job: Job, folder: string): Promise<z.infer<typeof manifest> | undefined> {
  const text = await readText(job, join(folder, 'package.json'))
  return text === undefined ? undefined : orUndefined(() => manifest.parse(JSON.parse(text)))
}

/** The folder and those above it, up to the top of the worktree. */
function upFrom(top: string, folder: string): string[] {
  return folder === top || !isWithin(top, folder) ? [top] : [folder, ...upFrom(top, dirname(folder))]
}

function installCommand(locks: Record<string, string>, folders: string[]): string | undefined {
  return Object.entries(locks).find(([lock]) => folders.some((folder) => existsSync(join(folder, lock))))?.[1]
}

async function noteUninstalled(job: Job): Promise<void> {
  const { path, tracked, links, notes } = job
  const linked = new Set(links.map(({ target }) => target))
  const isWorkspace = existsSync(join(path, 'pnpm-workspace.yaml')) || (await manifestIn(job, path))?.workspaces
  // Nothing then tells its packages from other folders.
  const isBareWorkspace = Boolean(isWorkspace) && !existsSync(join(path, 'node_modules'))
  const byCommand = new Map<string, { manifests: string[]; packages: Set<string> }>()
  for (const name of tracked.filter((each) => posix.basename(each) === 'package.json' && !ASIDE.test(each))) {
    const folder = dirname(join(path, name))
    const above = upFrom(path, folder)
    const isProject = folder === path || linked.has(folder) || installCommand(NODE_LOCKS, [folder]) !== undefined
    const isInstalled = existsSync(join(folder, 'node_modules'))
    if (!(isProject || isInstalled || isBareWorkspace) || above.some((each) => existsSync(join(each, '.pnp.cjs'))))
      continue
    const found = await manifestIn(job, folder)
    const missing = Object.keys({ ...found?.dependencies, ...found?.devDependencies })
      .filter((each) => !Object.hasOwn(found?.optionalDependencies ?? {}, each))
      .filter((each) => !above.some((parent) => existsSync(join(parent, 'node_modules', each))))
    if (missing.length === 0) continue
    const command = above.map((each) => installCommand(NODE_LOCKS, [each])).find(Boolean) ?? 'npm install'
    const { manifests = [], packages = [] } = byCommand.get(command) ?? {}
    byCommand.set(command, { manifests: [...manifests, name], packages: new Set([...packages, ...missing]) })
  }
  for (const [command, { manifests, packages }] of byCommand) {
    notes.push(
      `The worktree lacks ${quoted(...packages)}, which ${quoted(...manifests)} asks for. Run "${command}" there, or in the parent's checkout before the next worktree is made.`,
    )
  }
}

async function notePythonUninstalled(job: Job): Promise<void> {
  const { path, record, notes } = job
  if (record.environments.length > 0 || record.pythonPath.length > 0) return
  const command = installCommand(PYTHON_LOCKS, [path])
  const project = (await readText(job, join(path, 'pyproject.toml'))) ?? ''
  const hasDependencies = /^dependencies\s*=\s*\[\s*["'#]|^\[(dependency-groups|tool\.poetry\.dependencies)\]/m.test(
    project,
  )
  if (command === undefined && !hasDependencies) return
  notes.push(
    `The worktree has no Python environment, so it has only the system's packages. If the tests need more, make a .venv and run "${command ?? 'pip install -e .'}": there, or in the parent's checkout before the next worktree is made.`,
  )
}

/** The packages were installed for the source's lock file. */
async function noteOtherLocks(job: Job): Promise<void> {
  const { path, source, record, provided, notes } = job
  const read = async (file: string): Promise<string | undefined> =>
    (await readText(job, file))?.replaceAll('\r\n', '\n')
  for (const name of job.tracked) {
    const command = INSTALLS.get(posix.basename(name))
    if (command === undefined) continue
    const isInstalled = Object.hasOwn(NODE_LOCKS, posix.basename(name))
      ? ['node_modules', '.pnp.cjs'].some((each) => provided.includes(posix.join(posix.dirname(name), each)))
      : record.environments.some(({ project }) => project === dirname(join(path, name)))
    if (!isInstalled || (await read(join(path, name))) === (await read(join(source, name)))) continue
    notes.push(
      `${quoted(name)} differs from the one in ${source}, whose packages the worktree was given. Run "${command}" in the worktree before you trust a test.`,
    )
  }
}

async function noteLinks(job: Job): Promise<void> {
  const { path, source, links, provided, notes } = job
  const targets = [...new Set(links.map(({ target }) => target))]
  const outside = targets.filter((target) => !isWithin(path, target) && existsSync(target))
  if (outside.length > 0) {
    notes.push(
      `Links among the dependencies lead out of the repository, to ${quoted(...outside)}. The worktree shares that with the parent, so change nothing in it.`,
    )
  }
  const isLacking = (file: string): boolean => !existsSync(file) && existsSync(join(source, relative(path, file)))
  const own = targets.filter(
    (target) => isWithin(path, target) && !provided.some((name) => isUnder(name, nameIn(path, target))),
  )
  const lacking: string[] = []
  for (const target of own) {
    const { main, module, exports, bin, types } = (await manifestIn(job, target)) ?? ({} as Record<string, unknown>)
    // A pattern stands for its folder, and `main` may leave out its extension.
    const entries = stringsIn([main, module, exports, bin, types]).map((entry) =>
      join(target, entry.replace(/[^/]*\*.*/, '')),
    )
    const first = [target, ...entries.flatMap((entry) => [entry, `${entry}.js`])].find(isLacking)
    const name = first === undefined ? undefined : nameIn(path, first)
    // What is tracked in the source and missing here belongs to another commit, and is no build output.
    const output = job.untracked.find((each) => name !== undefined && isUnder(each, name))
    if (output !== undefined) lacking.push(output)
  }
  if (lacking.length === 0) return
  notes.push(
    `The worktree lacks ${quoted(...new Set(lacking))}, which git does not track and other packages import. Run the build there before the tests, or put the build in the setting worktree.setup.`,
  )
}

function stringsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value]
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(stringsIn) : []
}
