// Chooses the folder that children work in.
import { mkdir, realpath } from 'node:fs/promises'
import { dirname, join, relative, resolve } from 'node:path'
import { lockedOutByRoot, refuseRootOn } from '../runtime/contract/data-owner.ts'
import { messageOf, Refusal } from '../runtime/contract/errors.ts'
import { fieldOrVariable } from '../runtime/contract/extension-form.ts'
import { worktreeAround } from '../runtime/git/layout.ts'
import { readRecord } from '../runtime/git/record.ts'
import { type Environment, variable } from '../runtime/util/environment.ts'
import { homeOf, realFolder } from '../runtime/util/paths.ts'
import { absolutePath } from './data-dir.ts'
import { locationsOf } from './locations.ts'
import { isNoProject } from './no-project.ts'

export interface Workspace {
  /** A real path. */
  workspace: string
  notes: string[]
}

function fixFor(env: Environment): string {
  return `Set ${fieldOrVariable(env, 'folder')} to your project's folder.`
}

export async function findWorkspace(
  env: Environment,
  cwd: string,
  roots?: () => Promise<string[]>,
): Promise<Workspace> {
  const { home, dataDir } = locationsOf(env, cwd)
  refuseRootOn(dataDir, env)
  const given = variable(env, 'SUBAGENT_WORKSPACE')
  const path = given === undefined ? cwd : absolutePath(given, cwd, home)
  const workspace = realFolder(path)
  if (!workspace) {
    const source = given === undefined ? 'the working directory' : 'SUBAGENT_WORKSPACE'
    throw new Refusal('BAD_CONFIG', `${source} is ${path}, which does not exist or is not a folder. ${fixFor(env)}`)
  }
  if (!(await needsRoots(env, cwd))) return { workspace, notes: [] }

  // Some hosts announce roots and then fail the request.
  for (const root of (await roots?.().catch(() => [])) ?? []) {
    const folder = realFolder(root)
    if (folder) return { workspace: folder, notes: [] }
  }
  const scratch = await makeScratch(join(dataDir, 'scratch'))
  const why = `the server was started in ${workspace} and the host named no project folder`
  return {
    workspace: scratch,
    notes: [`Children work in the scratch workspace ${scratch}, because ${why}. ${fixFor(env)}`],
  }
}

/** Whether the host must be asked for its project folder. */
export async function needsRoots(env: Environment, cwd: string): Promise<boolean> {
  if (variable(env, 'SUBAGENT_WORKSPACE') !== undefined) return false
  const folder = realFolder(cwd)
  return folder !== undefined && isNoProject(folder, env, resolve(cwd, homeOf(env)))
}

/** The workspace as far as it is known without asking the host. */
export function likelyWorkspace(env: Environment, cwd: string): string | undefined {
  return realFolder(absolutePath(variable(env, 'SUBAGENT_WORKSPACE') ?? cwd, cwd, locationsOf(env, cwd).home))
}

/** For a folder in an agent's worktree, the same place in the user's checkout. Any other is its own project. */
export function projectOf(folder: string, dataDir: string): string {
  const worktree = worktreeAround(folder, realFolder(dataDir) ?? dataDir)
  const origin = worktree && readRecord(worktree)?.origin
  return worktree && origin ? join(origin, relative(worktree, folder)) : folder
}

async function makeScratch(path: string): Promise<string> {
  try {
    await mkdir(path, { recursive: true, mode: 0o700 })
    return await realpath(path)
  } catch (error) {
    const fault = `the scratch workspace ${path} cannot be created (${messageOf(error)})`
    throw (
      lockedOutByRoot(dirname(path)) ??
      new Refusal('BAD_CONFIG', `${fault}. Set SUBAGENT_DATA_DIR to a folder that you can write.`)
    )
  }
}
