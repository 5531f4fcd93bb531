import type { Command } from 'commander'
import { asRefusal } from '../runtime/contract/errors.ts'
import { addCommand, amount, type JsonOption } from './command.ts'
import { print } from './output.ts'
import { oversee } from './oversight.ts'

const DAY_MS = 86_400_000

type Options = JsonOption & { olderThan: number; force?: boolean; dryRun?: boolean }

export function addPruneCommand(program: Command, entry: string): void {
  addCommand(program, 'prune', "delete the workspace's old trees of agents; never one that is running")
    .option('--older-than <days>', 'unused for at least this long', amount, 30)
    .option('-f, --force', 'even those with unmerged work or an unread outcome')
    .option('-n, --dry-run', 'only say what would go')
    .action((options: Options) =>
      oversee(entry, async (service) => {
        const { olderThan, force, dryRun } = options
        const { agents } = await service.survey({})
        const old = agents.filter((row) => {
          const isSettledTree = 'status' in row && row.parent_id === undefined && ['ready', 'done'].includes(row.status)
          return (
            isSettledTree && row.activity !== undefined && row.activity.updated_at <= Date.now() - olderThan * DAY_MS
          )
        })
        const removed: string[] = []
        const kept = agents.flatMap(({ agent_id, ...row }) =>
          'diagnostic' in row
            ? [{ agent_id, why: `${agent_id} is ${row.diagnostic}, so its age is unknown. Use rm to delete it.` }]
            : [],
        )
        for (const { agent_id } of old) {
          try {
            const take = { unmerged: force, unread: force }
            removed.push(...(await service.remove({ agentId: agent_id, take, dryRun })).removed)
          } catch (error) {
            // One tree's fault must not hide what has gone already, or shield the trees after it.
            const { code, detail } = asRefusal(error)
            if (code !== 'UNAUTHORIZED') process.exitCode = 1
            kept.push({ agent_id, why: code === 'UNAUTHORIZED' ? detail : `${agent_id}: ${detail}` })
          }
        }
        const gone = new Set(removed)
        const left = kept.filter(({ agent_id }) => !gone.has(agent_id))
        const summary = `${dryRun ? 'Would remove' : 'Removed'} ${removed.length} agent(s) unused for ${olderThan} day(s) or more.`
        print(
          options,
          { removed, kept: left },
          [summary, ...(dryRun ? removed : []), ...left.map(({ why }) => why)].join('\n'),
        )
      }),
    )
}
