// Lets commands that are about existing agents work from a subfolder of their workspace.
import { existsSync, statSync } from 'node:fs'
import { join } from 'node:path'
import type { Command } from 'commander'
import { dataDirOf } from '../config/data-dir.ts'
import { projectOf } from '../config/workspace.ts'
import { formerPlaces, readFolders } from '../runtime/store/folders.ts'
import { Store, workspaceKeyOf } from '../runtime/store/store.ts'
import { variable } from '../runtime/util/environment.ts'
import { realFolder, withAncestors } from '../runtime/util/paths.ts'
import { idPrefixOf } from './command.ts'
import { writeLine } from './output.ts'

/** Those that may name no agent. `prune` is not one: it deletes only where it is run. */
const ABOUT_ALL_AGENTS = ['ls', 'wait', 'watch', 'ui', 'cost']

interface Workspace {
  folder: string
  ids: string[]
  hasSpent: boolean
}

/** From the nearest to the farthest. An agent's worktree counts as the checkout that it came from. */
function workspacesAround(folder: string): Workspace[] {
  const store = new Store(dataDirOf(process.env, process.cwd()))
  const records = readFolders(store)
  return [...new Set([folder, ...withAncestors(projectOf(folder, store.dataDir))])].map((each) => {
    // The agents that it has under an earlier name follow as soon as it is used.
    const earlier = formerPlaces(records, each).filter(({ agentIds }) => !agentIds)
    const keys = [each, ...earlier.map(({ from }) => from)].map(workspaceKeyOf)
    const hasSpent = keys.some((key) => existsSync(store.ledgerOf(key)))
    return { folder: each, ids: keys.flatMap((key) => store.idsIn(key)), hasSpent }
  })
}

/** The workspaces above this one that have agents. */
export function workspacesAbove(workspace: string): string[] {
  return workspacesAround(workspace).flatMap(({ folder, ids }) =>
    folder !== workspace && ids.length > 0 ? [folder] : [],
  )
}

function idsNamedBy(command: Command): string[] {
  const { forkFrom, resumeFrom, base } = command.opts<{ forkFrom?: string; resumeFrom?: string; base?: string }>()
  const typed = command.registeredArguments.flatMap((argument, index) =>
    ['id', 'ids'].includes(argument.name()) ? (command.processedArgs[index] as string | string[] | undefined) : [],
  )
  return [...typed, forkFrom, resumeFrom, base?.startsWith('sa_') ? base : undefined].filter((id) => id !== undefined)
}

function isRepository(folder: string): boolean {
  return statSync(join(folder, '.git'), { throwIfNoEntry: false })?.isDirectory() ?? false
}

/** A repository is a project of its own, whatever lies above it. */
function withinRepository(around: Workspace[]): Workspace[] {
  const top = around.findIndex(({ folder }) => isRepository(folder))
  return top === -1 ? around : around.slice(0, top + 1)
}

function workspaceFor(command: Command, here: string): Workspace | undefined {
  const [typed] = idsNamedBy(command)
  if (typed !== undefined) {
    const [prefix, around] = [idPrefixOf(typed), workspacesAround(here)]
    // A mistyped beginning must not stop or remove another project's agent.
    const nearest = withinRepository(around).find(({ ids }) => ids.some((id) => id.startsWith(prefix)))
    return nearest ?? around.find(({ ids }) => ids.includes(prefix))
  }
  if (!ABOUT_ALL_AGENTS.includes(command.name())) return undefined
  // What removed agents cost is still on record.
  return withinRepository(workspacesAround(here)).find(
    ({ ids, hasSpent }) => ids.length > 0 || (hasSpent && command.name() === 'cost'),
  )
}

/** Does what `--workspace` would, unless the user has named one. */
export function useWorkspaceAbove(command: Command): void {
  const here = variable(process.env, 'SUBAGENT_WORKSPACE') === undefined ? realFolder('.') : undefined
  const workspace = here && workspaceFor(command, here)?.folder
  if (!workspace || workspace === here) return
  process.env.SUBAGENT_WORKSPACE = workspace
  if (!command.opts().json) writeLine(process.stderr, [['dim', `In the workspace ${workspace}`]])
}
