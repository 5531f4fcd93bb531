import type { Activity, Damage, Replies, Status } from '../../../runtime/contract/api.ts'
import type { StopReason } from '../../../runtime/contract/notice.ts'

export type State = Status | StopReason | Damage
/** How a state is drawn. */
export type Tone = 'running' | 'idle' | 'completed' | 'aborted' | 'failed'

export interface Agent {
  id: string
  label: string
  /** Absent for a damaged log. */
  status?: Status
  state: State
  tone: Tone
  live: boolean
  provider?: string
  activity?: Activity
  /** Its own, in and out. */
  tokens: number
  parent?: Agent
  children: Agent[]
}

export interface Forest {
  /** The root's children, newest first. */
  tops: Agent[]
  byId: Map<string, Agent>
}

export function toneOf(state: State): Tone {
  if (state === 'ready' || state === 'done') return 'completed'
  return state === 'running' || state === 'idle' || state === 'completed' || state === 'aborted' ? state : 'failed'
}

export function forestOf(rows: Replies['survey']['agents']): Forest {
  const byId = new Map<string, Agent>()
  const tops: Agent[] = []
  for (const row of rows) {
    const intact = 'status' in row ? row : undefined
    const state = 'status' in row ? (row.stop_reason ?? row.status) : row.diagnostic
    const { usage } = row.activity ?? {}
    const agent: Agent = {
      id: row.agent_id,
      label: intact?.label ?? row.agent_id,
      status: intact?.status,
      state,
      tone: toneOf(state),
      live: state === 'running' || state === 'idle',
      provider: intact?.provider,
      activity: row.activity,
      tokens: usage ? usage.input_tokens + usage.output_tokens : 0,
      parent: byId.get(intact?.parent_id ?? ''),
      children: [],
    }
    byId.set(agent.id, agent)
    const family = agent.parent?.children ?? tops
    family.push(agent)
  }
  return { tops: tops.reverse(), byId }
}

export function tokensWithDescendants({ tokens, children }: Agent): number {
  return children.reduce((sum, child) => sum + tokensWithDescendants(child), tokens)
}

export const SCOPES = {
  all: () => true,
  live: (agent: Agent) => agent.live,
  failed: (agent: Agent) => agent.tone === 'failed',
}
export type Scope = keyof typeof SCOPES

export interface Line {
  agent: Agent
  level: number
  /** Absent where no child is on offer. */
  expanded?: boolean
  /** False for one that is there only to lead to a match. */
  matches: boolean
  position: number
  siblings: number
}

/** The tree as it is drawn, top to bottom. */
export function linesOf(tops: Agent[], view: { scope: Scope; query: string; folded: ReadonlySet<string> }): Line[] {
  const query = view.query.trim().toLowerCase()
  const matches = (agent: Agent): boolean =>
    SCOPES[view.scope](agent) &&
    [agent.label, agent.id, agent.state, agent.provider, agent.activity?.model].some((word) =>
      word?.toLowerCase().includes(query),
    )
  const isKept = (agent: Agent): boolean => matches(agent) || agent.children.some(isKept)
  const walk = (kept: Agent[], level: number): Line[] =>
    kept.flatMap((agent, index) => {
      const children = agent.children.filter(isKept)
      const expanded = children.length > 0 ? !view.folded.has(agent.id) : undefined
      const line = { agent, level, expanded, matches: matches(agent), position: index + 1, siblings: kept.length }
      return [line, ...(expanded ? walk(children, level + 1) : [])]
    })
  return walk(tops.filter(isKept), 1)
}
