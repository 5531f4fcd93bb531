// Gives a worktree its own Python environments, in which an editable install leads to the worktree's code.

import { existsSync } from 'node:fs'
import { mkdir, symlink } from 'node:fs/promises'
import { basename, dirname, join, posix, relative } from 'node:path'
import { pathToFileURL } from 'node:url'
import { rm } from '../util/busy-files.ts'
import { isWithin, nameIn } from '../util/paths.ts'
import { copyFolder } from './copy.ts'
import { editText, entryAt, isRealFolder, makeWayTo, namesIn, readBytes, readText, replaceFile } from './files.ts'
import { copyFiles } from './included.ts'
import { attempt, isUnder, type Job, quoted } from './job.ts'
import { movedThroughLinks, textMover } from './moves.ts'
import { type Found, findEnvironments, isVenv, sharedSites } from './python-find.ts'
import {
  editablesIn,
  type Move,
  moveActivate,
  moveLauncher,
  movePointer,
  moveShebang,
  parseOrigin,
  pointersIn,
  SCRIPTS,
  sitesOf,
} from './python-paths.ts'
import { keepUpToDate } from './uv.ts'

/** Anything larger among the scripts is a compiled program. */
const MAX_SCRIPT_BYTES = 1024 * 1024
/** Leads from a layer to conda's packages. Python reads these files in order, and the others may import from there. */
const LAYER_FILE = '!conda.pth'

export async function providePython(job: Job): Promise<void> {
  const { path, record } = job
  const targets = new Set<string>()
  for (const found of await findEnvironments(job)) {
    const { from, project } = found
    // Windows starts a virtual environment through a program of its own, so conda gets the PYTHONPATH below there.
    if (!isVenv(from) && process.platform === 'win32') continue
    const what = `the Python environment ${quoted(found.name ?? from)}`
    const fix = "Make one there: the parent's may import the parent's code."
    await attempt(job, { what, fix }, async () => {
      const name = placeFor(job, found)
      const folder = await makeWayTo(path, name)
      // Also one that is half made must stay out of commits.
      job.provided.push(name)
      await (isVenv(from) ? copyVenv : layOverConda)(job, from, folder)
      record.environments.push({ folder, project: join(path, project) })
      for (const site of sitesOf(from)) for (const { target } of await editablesIn(job, site)) targets.add(target)
    })
  }
  // An environment may see the user's site too, or not be the one that runs the tests.
  if (job.tracked.some((name) => name.endsWith('.py'))) {
    const editables = (await Promise.all(sharedSites(job).map((site) => editablesIn(job, site)))).flat()
    const folders = editables.map(({ target, isModule }) => (isModule ? dirname(target) : target))
    record.pythonPath = [...new Set(folders)].filter((folder) => isWithin(path, folder))
    for (const { target } of editables) targets.add(target)
  }
  if (targets.size > 0) await provideBuilt(job, [...targets])
}

/** One from outside goes where uv, Poetry and editors look for it. */
function placeFor({ path, untracked }: Job, { from, name, project }: Found): string {
  if (name !== undefined && isVenv(from)) return name
  for (let count = 1; ; count++) {
    const place = posix.join(project, count === 1 ? '.venv' : `.venv-${count}`)
    if (!entryAt(join(path, place)) && !untracked.includes(place)) return place
  }
}

async function copyVenv(job: Job, from: string, to: string): Promise<void> {
  // First, so that the parent's PATH leads away from the original even if the copy fails.
  job.record.moves.push({ from, to })
  const { links } = await copyFolder(job, from, to)
  const move: Move = (path) => movedThroughLinks(job.record.moves, path)
  for (const each of links) {
    if (dirname(each.link) !== join(to, SCRIPTS)) job.links.push(each)
    // The interpreter itself may have been unpacked in the source, and is not copied.
    else if (isWithin(job.path, each.target) && !existsSync(each.target)) {
      await rm(each.link)
      await symlink(each.original, each.link)
    }
  }
  for (const site of sitesOf(to).filter(isRealFolder)) {
    for (const name of pointersIn(site).filter((each) => each !== LAYER_FILE)) {
      const original = join(from, relative(to, site), name)
      await editText(job, join(site, name), (text) => movePointer(original, text, move))
    }
    // It holds the modules just edited, as they were.
    await rm(join(site, '__pycache__'), { recursive: true, force: true })
    await moveOrigins(job, site, move)
  }
  if (isRealFolder(join(to, SCRIPTS))) await moveScripts(job, join(to, SCRIPTS), move)
}

async function moveOrigins(job: Job, site: string, move: Move): Promise<void> {
  const frozen: string[] = []
  for (const name of namesIn(site).filter((each) => each.endsWith('.dist-info'))) {
    const file = join(site, name, 'direct_url.json')
    const origin = parseOrigin(await readText(job, file))
    const to = origin && move(origin.path)
    if (!origin || to === undefined) continue
    await editText(job, file, () => JSON.stringify({ ...origin.fields, url: pathToFileURL(to).href }))
    if (origin.fields.dir_info?.editable) await keepUpToDate(job, join(site, name), { from: origin.path, to })
    else if (origin.fields.dir_info) frozen.push(name.replace(/-.*/, ''))
  }
  if (frozen.length === 0) return
  job.notes.push(
    `Python imports ${quoted(...frozen)} as it was once installed from the parent's code, so tests will not see changes in the worktree. Install it there with "pip install -e".`,
  )
}

async function moveScripts(job: Job, scripts: string, move: Move): Promise<void> {
  const removed: string[] = []
  for (const name of namesIn(scripts)) {
    const file = join(scripts, name)
    const entry = entryAt(file)
    if (!entry?.isFile() || entry.size > MAX_SCRIPT_BYTES || /^pythonw?[\d.]*(\.exe)?$/.test(name)) continue
    if (!name.endsWith('.exe')) {
      await editText(job, file, (text) => {
        if (/^activate(\.(csh|fish))?$/.test(name)) return moveActivate(text, dirname(scripts))
        return /^activate\./i.test(name) ? textMover(job.record.moves)(text) : moveShebang(text, move)
      })
      continue
    }
    const bytes = await readBytes(job, file)
    const launcher = bytes && moveLauncher(bytes, move)
    if (launcher) await replaceFile(file, launcher, entry.mode)
    else if (bytes && job.record.moves.some(({ from }) => bytes.includes(from))) {
      await rm(file)
      removed.push(name)
    }
  }
  if (removed.length === 0) return
  job.notes.push(
    `The worktree lacks ${quoted(...removed)}, which would start the parent's Python. Use "python -m pytest" and the like.`,
  )
}

/**
 * A conda environment cannot be moved, and may be many gigabytes. This makes a virtual environment that reads its
 * packages, but has its own editable installs and scripts, and takes what pip installs.
 */
async function layOverConda(job: Job, from: string, to: string): Promise<void> {
  const [site] = sitesOf(from)
  if (site === undefined) throw new Error('it has no Python')
  const [ownSite, scripts] = [join(to, relative(from, site)), join(to, SCRIPTS)]
  for (const folder of [ownSite, scripts]) await mkdir(folder, { recursive: true })
  await replaceFile(join(to, 'pyvenv.cfg'), `home = ${join(from, SCRIPTS)}\ninclude-system-site-packages = false\n`)
  // A plain line, so that Python does not read the .pth files that lie there.
  await replaceFile(join(ownSite, LAYER_FILE), `${site}\n`)
  for (const name of pointersIn(site)) {
    const move: Move = (path) => (isWithin(from, path) ? path : (movedThroughLinks(job.record.moves, path) ?? path))
    const text = await readText(job, join(site, name))
    if (text !== undefined) await replaceFile(join(ownSite, name), movePointer(join(site, name), text, move))
  }
  const isPython = (path: string): boolean => /^python[\d.]*$/.test(basename(path))
  for (const name of namesIn(join(from, SCRIPTS))) {
    const file = join(from, SCRIPTS, name)
    if (isPython(name)) await symlink(file, join(scripts, name))
    const entry = entryAt(file)
    const text = entry?.isFile() && entry.size <= MAX_SCRIPT_BYTES ? await readText(job, file) : undefined
    const edited = text && moveShebang(text, (old) => (isPython(old) ? join(scripts, 'python') : undefined))
    if (edited && edited !== text) await replaceFile(join(scripts, name), edited, 0o755)
  }
}

/** What an editable install leaves among the project's code, and needs there. `targets` are where it leads. */
async function provideBuilt(job: Job, targets: string[]): Promise<void> {
  const { source, path, untracked, provided, notes } = job
  const names = targets
    .map((target) => nameIn(path, target) || '.')
    .filter((name) => !provided.some((each) => isUnder(each, name)))
  const near = untracked.filter((name) =>
    names.some((each) => isUnder(each, name) || posix.dirname(each) === posix.dirname(name)),
  )
  // Metadata, and the folder of links that setuptools makes in its strict mode.
  const folders = [
    ...near.filter((name) => name.endsWith('.egg-info')),
    ...names.filter((name) => name.includes('__editable__')),
  ]
  for (const name of folders.filter((each) => isRealFolder(join(source, each)) && !entryAt(join(path, each)))) {
    await attempt(job, { what: quoted(name), fix: 'Run "pip install -e" there.' }, async () => {
      await copyFolder(job, join(source, name), await makeWayTo(path, name))
      provided.push(name)
    })
  }
  // setuptools-scm and hatch-vcs write this file, and the package imports it.
  await copyFiles(
    job,
    near.filter((name) => posix.basename(name) === '_version.py'),
  )
  const missing = [
    ...names.filter((name) => existsSync(join(source, name)) && !existsSync(join(path, name))),
    ...near.filter((name) => /\.(so|pyd)$/.test(name) && !existsSync(join(path, name))),
  ]
  if (missing.length === 0) return
  notes.push(
    `The worktree lacks ${quoted(...missing)}, which Python imports in the parent's checkout. Build the package there, as with "pip install -e", or name that in worktree.copy.`,
  )
}
