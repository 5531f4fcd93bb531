// Builds the tree of agents from the runtime's flat list, and filters it for display.

import type { Activity, Damage, Replies, Status } from '../../../runtime/contract/api.ts'
import type { StopReason } from '../../../runtime/contract/notice.ts'
import type { StepCounts } from '../../../runtime/contract/run-progress.ts'
import { IS_LIVE } from '../../agent-status.ts'

export type State = Status | StopReason | Damage
/** The CSS class that colours a state. */
export type Tone = 'running' | 'idle' | 'completed' | 'aborted' | 'failed' | 'asking'

export interface Agent {
  id: string
  label: string
  /** Absent for a damaged log. */
  status?: Status
  state: State
  tone: Tone
  live: boolean
  waitingFor?: string
  /** It waits for an answer or an approval, and will do nothing without one. */
  isAsking: boolean
  /** It was interrupted and has yet to settle. */
  isStopped: boolean
  /** Its last outcome was a failure, or an earlier one was. */
  hasFailed: boolean
  provider?: string
  activity?: Activity
  /** Only a workflow has them. */
  steps?: StepCounts
  /** Input plus output tokens, without its descendants'. */
  tokens: number
  parent?: Agent
  children: Agent[]
}

export interface AgentTree {
  /** The root's children, newest first. */
  topLevel: Agent[]
  byId: Map<string, Agent>
}

const TONES: Record<State, Tone> = {
  running: 'running',
  idle: 'idle',
  ready: 'completed',
  done: 'completed',
  completed: 'completed',
  aborted: 'aborted',
  error: 'failed',
  'max-tokens': 'failed',
  refusal: 'failed',
  limit: 'failed',
  corrupt: 'failed',
  unsupported: 'failed',
  unavailable: 'failed',
}

export function toneOf(state: State): Tone {
  // A newer runtime may have more states.
  return TONES[state] ?? 'failed'
}

export function buildAgentTree(rows: Replies['survey']['agents']): AgentTree {
  const byId = new Map<string, Agent>()
  const topLevel: Agent[] = []
  for (const row of rows) {
    const intact = 'status' in row ? row : undefined
    const state = 'status' in row ? (row.stop_reason ?? row.status) : row.diagnostic
    const { usage, stopped, failures = 0 } = row.activity ?? {}
    const live = intact !== undefined && IS_LIVE[intact.status]
    const isAsking = ['answer', 'approval'].includes(intact?.waiting_for ?? '')
    const isStopped = live && stopped === true
    const agent: Agent = {
      id: row.agent_id,
      label: intact?.label ?? row.agent_id,
      status: intact?.status,
      state,
      tone: isStopped ? 'aborted' : isAsking ? 'asking' : toneOf(state),
      live,
      waitingFor: intact?.waiting_for,
      isAsking,
      isStopped,
      hasFailed: toneOf(state) === 'failed' || failures > 0,
      provider: intact?.provider,
      activity: row.activity,
      steps: intact?.steps,
      tokens: usage ? usage.input_tokens + usage.output_tokens : 0,
      parent: byId.get(intact?.parent_id ?? ''),
      children: [],
    }
    byId.set(agent.id, agent)
    const siblings = agent.parent?.children ?? topLevel
    siblings.push(agent)
  }
  return { topLevel: topLevel.reverse(), byId }
}

export function descendantsOf({ children }: Agent): Agent[] {
  return children.flatMap((child) => [child, ...descendantsOf(child)])
}

/** Whether the root, which the page is, may send to it and land it: a child, or a step of one that has ended. */
export function isRoots({ parent }: Agent): boolean {
  return !parent || (parent.steps !== undefined && !parent.live && !parent.parent)
}

export function ancestorsOf({ parent }: Agent): Agent[] {
  return parent ? [parent, ...ancestorsOf(parent)] : []
}

/** In one word for the tree, and in full. */
export function describeState({ state, waitingFor, isStopped }: Agent): { word: string; full: string } {
  const same = (word: string): { word: string; full: string } => ({ word, full: word })
  if (isStopped) return same(state === 'idle' ? 'stopped' : 'stopping')
  if (waitingFor === 'answer') return { word: 'question', full: 'waiting for an answer' }
  if (waitingFor === 'approval') return { word: 'approval', full: 'waiting for approval' }
  return waitingFor ? { word: 'waiting', full: `waiting for its ${waitingFor}` } : same(state)
}

export const STATUS_FILTERS = {
  all: () => true,
  live: (agent: Agent) => agent.live,
  asking: (agent: Agent) => agent.isAsking,
  failed: (agent: Agent) => agent.hasFailed,
}
export type StatusFilter = keyof typeof STATUS_FILTERS

/** A workflow with more starts folded, or it would bury every other agent. */
const MOST_OPEN_STEPS = 30

export interface TreeRow {
  agent: Agent
  level: number
  /** Absent if it has no child to show. */
  expanded?: boolean
  /** False for a row that is shown only because a descendant matches. */
  matches: boolean
  position: number
  siblings: number
}

function wordsOf(agent: Agent): (string | undefined)[] {
  const { label, id, state, provider, activity, hasFailed, isAsking } = agent
  const states = [state, ...Object.values(describeState(agent)), hasFailed ? 'failed' : '', isAsking ? 'asking' : '']
  return [label, id, provider, activity?.model, ...states]
}

/** The tree as it is drawn, top to bottom. */
export function visibleRows(
  topLevel: Agent[],
  view: { statusFilter: StatusFilter; query: string; collapsed: ReadonlySet<string>; opened?: ReadonlySet<string> },
): TreeRow[] {
  const query = view.query.trim().toLowerCase()
  const matches = (agent: Agent): boolean =>
    STATUS_FILTERS[view.statusFilter](agent) &&
    (query === '' || wordsOf(agent).some((word) => word?.toLowerCase().includes(query)))
  const isKept = (agent: Agent): boolean => matches(agent) || agent.children.some(isKept)
  const isFiltered = query !== '' || view.statusFilter !== 'all'
  const isFolded = ({ id, steps, children }: Agent): boolean =>
    view.collapsed.has(id) ||
    (steps !== undefined && children.length > MOST_OPEN_STEPS && !isFiltered && !view.opened?.has(id))
  const walk = (kept: Agent[], level: number): TreeRow[] =>
    kept.flatMap((agent, index) => {
      const children = agent.children.filter(isKept)
      const expanded = children.length > 0 ? !isFolded(agent) : undefined
      const row = { agent, level, expanded, matches: matches(agent), position: index + 1, siblings: kept.length }
      return [row, ...(expanded ? walk(children, level + 1) : [])]
    })
  return walk(topLevel.filter(isKept), 1)
}
