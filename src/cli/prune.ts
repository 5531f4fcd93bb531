import type { Command } from 'commander'
import type { Damage } from '../runtime/contract/api.ts'
import { asRefusal } from '../runtime/contract/errors.ts'
import { asAdmin } from './admin.ts'
import { IS_LIVE } from './agent-status.ts'
import { addCommand, decimalNumber, type JsonOption } from './command.ts'
import { print } from './output.ts'

const WHY_KEPT: Record<Damage, string> = {
  corrupt: 'is corrupt, so its age is unknown. Use rm to delete it.',
  unsupported: 'was written by a newer release, so its age is unknown. Update subagent-mcp.',
  unavailable: 'cannot be read just now, so its age is unknown. Check the disk and the file.',
}

const DAY_MS = 86_400_000

type Options = JsonOption & { olderThan: number; force?: boolean; dryRun?: boolean }

export function addPruneCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'prune', "delete the workspace's old trees of agents; never one that is running")
    .option('--older-than <days>', 'unused for at least this long', decimalNumber, 30)
    .option('-f, --force', 'even those with unmerged work or an unread outcome')
    .option('-n, --dry-run', 'only say what would go')
    .action((options: Options) =>
      asAdmin(entryPoint, async (service) => {
        const { olderThan, force, dryRun } = options
        const { agents } = await service.survey({})
        const cutoff = Date.now() - olderThan * DAY_MS
        // A workflow's step can be used without it. Children come after their parents, so this goes upwards.
        const inUse = new Set<string | undefined>()
        for (const row of agents.toReversed())
          if ('status' in row && (inUse.has(row.agent_id) || (row.activity?.updated_at ?? 0) > cutoff))
            inUse.add(row.agent_id).add(row.parent_id)
        const old = agents.filter((row) => {
          const isSettledTree = 'status' in row && row.parent_id === undefined && IS_LIVE[row.status] === false
          return isSettledTree && row.activity !== undefined && !inUse.has(row.agent_id)
        })
        const removed: string[] = []
        const kept = agents.flatMap(({ agent_id, ...row }) =>
          'diagnostic' in row ? [{ agent_id, why: `${agent_id} ${WHY_KEPT[row.diagnostic]}` }] : [],
        )
        for (const { agent_id } of old) {
          try {
            const take = { unmerged: force, unread: force }
            removed.push(...(await service.remove({ agentId: agent_id, take, dryRun })).removed)
          } catch (error) {
            // Carry on, so that the other trees are still removed and reported.
            const { code, detail } = asRefusal(error)
            if (code !== 'UNAUTHORIZED') process.exitCode = 1
            kept.push({ agent_id, why: code === 'UNAUTHORIZED' ? detail : `${agent_id}: ${detail}` })
          }
        }
        const removedIds = new Set(removed)
        const stillKept = kept.filter(({ agent_id }) => !removedIds.has(agent_id))
        const summary = `${dryRun ? 'Would remove' : 'Removed'} ${removed.length} agent(s) unused for ${olderThan} day(s) or more.`
        print(
          options,
          { removed, kept: stillKept },
          [summary, ...(dryRun ? removed : []), ...stillKept.map(({ why }) => why)].join('\n'),
        )
      }),
    )
}
