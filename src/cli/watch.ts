import type { Command } from 'commander'
import type { Logged } from '../runtime/contract/events.ts'
import { activityLines, follow, withDescendants } from './activity.ts'
import { type AdminService, asAdmin } from './admin.ts'
import { addCommand, ctrlC, type JsonOption, resolveId } from './command.ts'
import { print, type Text, writeLine } from './output.ts'

/** Asking more than these what they are doing, four times a second, would keep the runtime busy. */
const MOST_RUNNING = 20
/** An agent logs that its notice was read after its last work. */
const LATE_MS = 1000

/** Each call gives the agents that have logged an event since the previous call, and the first that are running. */
function recentlyActive(service: AdminService): () => Promise<string[]> {
  let lastPoll = Date.now()
  return async () => {
    const before = lastPoll
    lastPoll = Date.now()
    const { agents } = await service.survey({ stepsSince: before - LATE_MS })
    const logged = agents.filter(({ activity }) => activity && activity.updated_at >= before)
    const running = agents.filter((row) => 'status' in row && row.status === 'running').slice(0, MOST_RUNNING)
    return [...new Set([...logged, ...running])].map((row) => row.agent_id)
  }
}

/** Each call gives the agent and its descendants, without the steps of workflows that have nothing new. */
function treeOf(service: AdminService, agentId: string): () => Promise<string[]> {
  let next = 0
  return () => {
    const stepsSince = next
    next = Date.now() - LATE_MS
    return withDescendants(service, agentId, { stepsSince })
  }
}

export function addWatchCommand(program: Command, entryPoint: string): void {
  addCommand(
    program,
    'watch [id]',
    "follow one agent's tree until it settles, or the whole workspace until Ctrl-C",
  ).action((id: string | undefined, options: JsonOption) =>
    asAdmin(entryPoint, async (service) => {
      const show = (agentId: string, event: Logged): void => {
        if (options.json) print(options, { agent_id: agentId, ...event }, '')
        else for (const line of activityLines(agentId, event)) writeLine(process.stdout, line)
      }
      const showLive = options.json ? undefined : (line: Text): void => writeLine(process.stdout, line)
      const interrupted = ctrlC()
      if (id === undefined) {
        const feed = { agents: recentlyActive(service), since: Date.now(), show, showLive }
        if (!options.json)
          writeLine(process.stderr, [['dim', 'Watching this workspace. Ctrl-C ends the watch and stops no agent.']])
        return follow(service, feed, interrupted)
      }
      const agentId = await resolveId(service, id)
      const settled = new AbortController()
      const tree = options.json
        ? treeOf(service, agentId)
        : () => withDescendants(service, agentId, { withoutSteps: true })
      const agents = async (): Promise<string[]> => {
        const { running } = await service.collect({ about: [agentId] })
        if (running.length === 0) settled.abort()
        return tree()
      }
      await follow(service, { agents, since: 0, show, showLive }, AbortSignal.any([interrupted, settled.signal]))
    }),
  )
}
