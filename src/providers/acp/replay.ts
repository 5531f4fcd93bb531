import type { SessionNotification } from '@agentclientprotocol/sdk'
import { IDLE_LISTENER, type SessionListener } from './connection.ts'

export const MESSAGE_FOLLOWS = "Your parent's message follows.\n\n"

/** How Gemini shows a prompt's files, as in "[Image: image/png, 1.5 KB]". */
const FILE_MARKS = /(\[\w+: [\w/.+-]+, [\d.]+ KB\]){1,100}$/

/** How often the prompts have this text, as whole lines. */
export function timesIn(prompts: string[], text: string): number {
  const lines = (whole: string): string =>
    `\n${whole.trim().replace(/\s+/g, (gap) => (gap.includes('\n') ? '\n' : gap))}\n`
  return prompts
    .map((prompt) => lines(prompt.replaceAll(MESSAGE_FOLLOWS.trim(), '\n')))
    .reduce((sum, prompt) => sum + prompt.split(lines(text)).length - 1, 0)
}

/** Reads the history that an agent sends while it loads a session, to learn whether a prompt had reached it. */
export class Replay implements SessionListener {
  readonly permission: SessionListener['permission'] = (request) => IDLE_LISTENER.permission(request)
  private lastPrompt = ''
  private isAnswered = false
  private readonly parts: string[] = []

  update({ update }: SessionNotification): void {
    if (update.sessionUpdate === 'agent_message_chunk') this.isAnswered = true
    if (update.sessionUpdate !== 'user_message_chunk' || update.content.type !== 'text') return
    const text = update.content.text.replace(FILE_MARKS, '')
    this.lastPrompt = (this.isAnswered ? '' : this.lastPrompt) + text
    this.isAnswered = false
    this.parts.push(text)
  }

  timesOf(text: string): number {
    return timesIn(this.parts, text)
  }

  /** The end of a line does not count: "delete it" was not read with "do not delete it". */
  endsWithMessage(text: string): boolean {
    const prompt = this.lastPrompt.trimEnd()
    const message = text.trim()
    const before = prompt.slice(0, prompt.length - message.length)
    // An agent may trim the parts of a prompt.
    const beginsLine = before.slice(before.lastIndexOf('\n') + 1).trim() === ''
    return prompt.endsWith(message) && (beginsLine || before.trimEnd().endsWith(MESSAGE_FOLLOWS.trim()))
  }
}
