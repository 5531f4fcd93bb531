import { DESCRIPTOR_VERSION, type Event, FORMAT } from '../contract/events.ts'
import { isAtWork, sessionOf } from '../session/session.ts'
import { lostSettlementOf } from '../session/settlement.ts'
import { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { DamagedLog, stampEvents } from '../store/format.ts'
import type { Marker, Store } from '../store/store.ts'
import type { Activation } from './activation.ts'
import { cutOffAmong, groupOf } from './blame.ts'
import type { Core } from './core.ts'
import { SERVERS } from './topics.ts'
import { ownersOf } from './unread.ts'

/** Stands in for an open session whose log is damaged, so that its parent still learns how it ended. */
function standIn(store: Store, { workspaceKey, id, parentId }: Marker, damage: DamagedLog): Agent {
  const opening: Event[] = [
    { type: 'header', format: FORMAT, id, workspace: '', ancestors: parentId ? [parentId] : [], depth: 1 },
    {
      type: 'descriptor',
      version: DESCRIPTOR_VERSION,
      mode: 'one-shot',
      label: id,
      provider: 'unknown',
      driver: '',
      cwd: '',
    },
    { type: 'rights', source: 'delegation', sandbox: 'read-only' },
  ]
  const { readable } = damage
  const session = sessionOf([...readable, ...stampEvents(opening, 0, Date.now()).slice(readable.length)])
  const agent = new Agent(store, workspaceKey, session, damage)
  agent.append({ type: 'settled', notice: lostSettlementOf(session, damage.message) })
  return agent
}

async function load(agents: Agents, marker: Marker): Promise<Agent[]> {
  try {
    const agent = agents.find(marker)
    if (!agent) return []
    // The killed runtime may not have synced this log, and a retried call will be acknowledged from it.
    agents.store.syncNames(agent.marker, agent.intactLog())
    await agent.sync()
    return [agent]
  } catch (error) {
    if (!(error instanceof DamagedLog)) throw error
    // A log that a newer release wrote is left for that release to recover.
    return error.damage === 'unsupported' ? [] : [standIn(agents.store, marker, error)]
  }
}

/** A settled agent counts until its parent has the settlement, or the parent could settle without it. */
function isUnfinished({ session, parentId }: Agent): boolean {
  return session.live || (parentId !== undefined && session.outbox.length > 0)
}

/** Parents come first. A stand-in comes last: it may not know its depth, and it can own no child. */
function depthOf({ session, damage }: Agent): number {
  return damage ? Number.MAX_SAFE_INTEGER : session.header.depth
}

/** A turn that is kept apart cannot have killed the runtime. */
function countCutOffs({ runners, ports }: Core<'runners' | 'ports'>, revived: Activation[]): void {
  const open = revived.filter(({ agent: { session } }) => session.live && session.turn)
  const isApart = ({ agent }: Activation): boolean => runners.canIsolate && groupOf(agent.session) !== undefined
  const suspects = open.filter((each) => isAtWork(each.agent.session) && !isApart(each)).length
  for (const each of open) each.cutOff(cutOffAmong(isApart(each) ? 0 : suspects)).catch(ports.warn)
}

/**
 * Picks up the sessions that the last runtime left open, and reads no others. Their servers get `graceMs` to
 * come back with their settings and for their notices, unless they have ended. Returns what to call when the runtime
 * begins to close.
 */
export async function recover(
  core: Core<'agents' | 'live' | 'delivery' | 'servers' | 'runners' | 'takeovers' | 'topics' | 'ports'>,
  graceMs: number,
): Promise<() => void> {
  const { store } = core.agents
  const { warn } = core.ports
  const lastEnd = store.beginRun()
  const loaded = await Promise.all(store.marked().map((marker) => load(core.agents, marker)))
  const agents = loaded.flat().sort((a, b) => depthOf(a) - depthOf(b))
  for (const agent of agents) core.agents.hold(agent)
  // With no await from here on, every parent has its children and their notices before it looks for work.
  const revived = agents.filter(isUnfinished).map((agent) => core.live.recover(agent))
  if (lastEnd !== 'suspension') countCutOffs(core, revived)
  for (const agent of agents) {
    const { live, seq } = agent.session
    if (agent.parentId === undefined && (live || lastEnd !== 'stop'))
      for (const server of ownersOf(agent)) core.servers.expect(server)
    if (live || !isUnfinished(agent)) core.delivery.deliver(agent, seq).catch(warn)
    core.agents.closeIfDone(agent)
  }

  const timer = setTimeout(() => {
    core.servers.stopExpecting()
    for (const activation of revived) activation.wake()
    core.takeovers.reviewAll()
    core.topics.raise(SERVERS)
  }, graceMs)
  return () => {
    clearTimeout(timer)
    store.endRun()
  }
}
