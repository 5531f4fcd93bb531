import type { Command } from 'commander'
import { runtimeDirOf } from '../daemon/no-sockets.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { readFolder } from '../runtime/store/folders.ts'
import { Store, workspaceKeyOf } from '../runtime/store/store.ts'
import { isGone } from '../runtime/util/folder-identity.ts'
import { realFolder } from '../runtime/util/paths.ts'
import { basename, dirname, join } from 'node:path'
import { connectAsAdmin } from './admin.ts'
import { addCommand, folderPath, type JsonOption } from './command.ts'
import { print } from './output.ts'
import { leftBehind, reclaim } from './whereabouts/follow.ts'

/** The real path that a folder had. A link that stands in its place now is not followed. */
function formerPath(path: string): string {
  const above = dirname(path)
  return above === path ? path : join(realFolder(above) ?? formerPath(above), basename(path))
}

/** Nothing stands for all of them. A folder that has taken the old path keeps the agents that it has started. */
function agentsToTake(store: Store, from: string, force: boolean | undefined): string[] | undefined {
  if (force || isGone(from)) return undefined
  const workspaceKey = workspaceKeyOf(from)
  const earlier = readFolder(store, workspaceKey)?.earlier?.flatMap(({ agents }) => agents) ?? []
  const left = earlier.filter((id) => store.has({ workspaceKey, id }))
  if (left.length > 0) return left
  throw new Refusal(
    'INVALID_ARGUMENT',
    `${from} is still there, so this may be a copy. To take its agents from it all the same, and stop those that run, add --force.`,
  )
}

export function addReclaimCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'reclaim <old-folder>', 'bring here the agents that this workspace had before it was moved')
    .option('-f, --force', 'even if the old folder is still there')
    .action(async (typed: string, options: JsonOption & { force?: boolean }) => {
      const given = folderPath(typed)
      const admin = await connectAsAdmin(entryPoint)
      const { service, context } = admin
      try {
        const [to, dataDir] = [context.workspace, await runtimeDirOf(context.dataDir)]
        const store = new Store(dataDir)
        const hasAgents = (path: string): boolean => store.idsIn(workspaceKeyOf(path)).length > 0
        const from = [given, formerPath(given), realFolder(given) ?? given].find(hasAgents)
        if (from === undefined)
          throw new Refusal(
            'INVALID_ARGUMENT',
            [
              `No agents belong to ${given}. "subagent-mcp ls" shows if they are here already.`,
              ...leftBehind({ workspace: to, dataDir }),
            ].join('\n'),
          )
        if (from === to)
          throw new Refusal(
            'INVALID_ARGUMENT',
            `${from} is this workspace. Run this in the new folder, and name the old one.`,
          )
        const reclaimed = await reclaim(service, store, {
          from,
          to,
          agentIds: agentsToTake(store, from, options.force),
        })
        print(options, { workspace: to, reclaimed }, `${reclaimed.length} agent(s) of ${from} now belong to ${to}.`)
      } finally {
        await admin.close()
      }
    })
}
