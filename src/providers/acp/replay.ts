import type { SessionNotification } from '@agentclientprotocol/sdk'
import { IDLE_LISTENER, type SessionListener } from './connection.ts'

/** Reads the history that an agent sends while it loads a session, to learn whether a prompt had reached it. */
export class Replay implements SessionListener {
  readonly permission: SessionListener['permission'] = (request) => IDLE_LISTENER.permission(request)
  private lastPrompt = ''
  private isAnswered = false

  update({ update }: SessionNotification): void {
    if (update.sessionUpdate === 'agent_message_chunk') this.isAnswered = true
    if (update.sessionUpdate !== 'user_message_chunk' || update.content.type !== 'text') return
    this.lastPrompt = (this.isAnswered ? '' : this.lastPrompt) + update.content.text
    this.isAnswered = false
  }

  endsWithMessage(text: string): boolean {
    return this.lastPrompt.trimEnd().endsWith(text.trim())
  }
}
