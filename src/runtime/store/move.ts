// Hands agents from one workspace to another. The plan is on disk first and each step can be repeated, so the next
// runtime finishes what a crash cut off.

import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import * as z from 'zod'
import { agentId } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import { relocateWorktree } from '../git/relocate.ts'
import { renameSync, rmSync } from '../util/busy-files.ts'
import { renamedPath } from '../util/folder-identity.ts'
import { parseJson } from '../util/lines.ts'
import type { Agent } from './agent.ts'
import type { Agents } from './agents.ts'
import { PRIVATE_FILE, syncDirectory, syncFile } from './durable.ts'
import { readFolder, writeFolder } from './folders.ts'
import { DamagedLog } from './format.ts'
import { passScopes } from './id-scopes.ts'
import { Ledger } from './ledger.ts'
import { type SessionKey, type Store, workspaceKeyOf } from './store.ts'

const move = z.object({
  /** The workspace's old and new path. */
  from: z.string(),
  to: z.string(),
  /** Those of the folder that was renamed, which may lie above it. */
  renaming: z.object({ from: z.string(), to: z.string() }),
  agents: z.array(agentId),
  /** Nothing stays, so the ledger goes too. */
  isWhole: z.boolean(),
})
export type Move = z.infer<typeof move>

/** Stops an agent. Returns nothing if it is not live. */
type Settle = (id: AgentId) => Promise<unknown> | undefined

function planFileOf(store: Store): string {
  return join(store.dataDir, 'move.json')
}

/** A damaged log goes along as it is. */
function readable(agents: Agents, key: SessionKey): Agent | undefined {
  try {
    const agent = agents.find(key)
    return agent?.damage ? undefined : agent
  } catch (error) {
    if (error instanceof DamagedLog && error.damage !== 'unavailable') return undefined
    throw error
  }
}

function moveAgent(agents: Agents, id: AgentId, { from, to, renaming }: Move): void {
  const [old, next] = [
    { workspaceKey: workspaceKeyOf(from), id },
    { workspaceKey: workspaceKeyOf(to), id },
  ]
  const { store } = agents
  const agent = readable(agents, store.has(old) ? old : next)
  if (agent && agent.session.header.workspace !== to) {
    const { worktree } = agent.session
    if (worktree) relocateWorktree(renamedPath(worktree.path, renaming), renaming)
    agent.append({ type: 'moved', workspace: to, ...renaming })
  }
  store.rekey(old, next.workspaceKey)
  const held = agents.release(id) ? readable(agents, next) : undefined
  if (held) agents.hold(held)
}

async function carryOut(agents: Agents, plan: Move, settle?: Settle): Promise<void> {
  const { store } = agents
  const [oldKey, workspaceKey] = [workspaceKeyOf(plan.from), workspaceKeyOf(plan.to)]
  store.makeRoomFor(workspaceKey)
  passScopes(store, oldKey, workspaceKey)
  for (const id of plan.agents) {
    // Thousands of logs must not stall the children of other workspaces.
    await setImmediate()
    for (let stopping = settle?.(id); stopping; stopping = settle?.(id)) await stopping
    moveAgent(agents, id, plan)
  }
  if (plan.isWhole) new Ledger(store.ledgerOf(oldKey)).moveTo(store.ledgerOf(workspaceKey))
  const kept = plan.isWhole ? {} : readFolder(store, oldKey)
  writeFolder(store, { ...kept, path: plan.from, ...(plan.isWhole && { movedTo: plan.to }) })
  const moved = plan.agents.map((id) => ({ workspaceKey, id })).filter((key) => store.has(key))
  await Promise.all(moved.map((key) => syncFile(store.pathOf(key))))
  await Promise.all([oldKey, workspaceKey].map((key) => store.syncWorkspace(key)))
  rmSync(planFileOf(store), { force: true })
}

/** Before recovery, which would take a marker that has gone ahead of its log for a leftover. */
export async function finishMove(agents: Agents, settle?: Settle): Promise<void> {
  const file = planFileOf(agents.store)
  if (existsSync(file)) await carryOut(agents, move.parse(parseJson(readFileSync(file, 'utf8'))), settle)
}

/** One at a time, and after `finishMove`. */
export async function makeMove(agents: Agents, plan: Move, settle: Settle): Promise<void> {
  const file = planFileOf(agents.store)
  writeFileSync(`${file}.draft`, JSON.stringify(plan), { mode: PRIVATE_FILE, flush: true })
  renameSync(`${file}.draft`, file)
  await syncDirectory(agents.store.dataDir)
  await carryOut(agents, plan, settle)
}
