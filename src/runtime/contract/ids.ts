import { hash } from 'node:crypto'

// Prefixed so that a model does not mix our ids up with those of its host's own agents.
export type AgentId = `sa_${string}`
export type MessageId = `msg_${string}`
export type NoticeId = `ntc_${string}`

/** Also what makes an id safe as a file name. */
export function isAgentId(text: string): text is AgentId {
  return /^sa_[a-z0-9]{1,32}$/.test(text)
}

export function shortHash(text: string): string {
  return hash('sha256', text, 'buffer').readBigUInt64BE().toString(36).padStart(10, '0').slice(-10)
}

// Ids follow from the caller's call id, so a retried call finds what its first attempt made.
export const agentIdFor = (callId: string): AgentId => `sa_${shortHash(`agent ${callId}`)}`
export const messageIdFor = (callId: string): MessageId => `msg_${shortHash(`message ${callId}`)}`
export const noticeIdFor = (callId: string): NoticeId => `ntc_${shortHash(`notice ${callId}`)}`

/** A request for access names its agent, so that it can be looked up after that has ended. */
export const requestIdFor = (agent: AgentId, number: number): string => `rq_${agent.slice('sa_'.length)}_${number}`

export function agentOfRequest(id: string): AgentId | undefined {
  const [, name] = /^rq_([a-z0-9]{1,32})_\d+$/.exec(id) ?? []
  return name === undefined ? undefined : `sa_${name}`
}
