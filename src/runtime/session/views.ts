import type { Attachment } from '../contract/attachment.ts'
import type { EventOf, Logged, Part } from '../contract/events.ts'
import { isAgentId } from '../contract/ids.ts'
import { renderEffects, renderNotice } from '../contract/notice-text.ts'
import type { Settlement } from '../contract/notice.ts'
import { targetOf } from '../contract/sandbox.ts'
import { oneLine, quote } from '../util/text.ts'

/** The messages that are logged and have not run yet, by id. */
export type Unrun = Map<string | undefined, EventOf<'message'>>

/** The last outcome in full. A lone output or value is given bare, so that its pages join up to the very text. */
export function answerOf(settlement: Settlement): string {
  const { output, structured, diagnostic, earlier_turns: earlier, workflow } = settlement
  const value = workflow && typeof structured === 'string' ? structured : JSON.stringify(structured)
  const [lone, second] = [output, value].filter(Boolean)
  return lone && !second && !diagnostic && !earlier ? lone : renderNotice({ ...settlement, repeated: undefined })
}

/** A tool's name or a label is the model's text, and may be any string. */
function quotedName(name: string): string {
  return JSON.stringify(oneLine(name))
}

function renderPart(part: Part): string[] {
  if (part.type === 'tool-call') return [`[tool call ${quotedName(part.name)}]`, quote(part.input)]
  return part.text === '' ? [] : [part.type === 'text' ? '[assistant]' : '[reasoning]', quote(part.text)]
}

function renderContent({ text, files = [] }: { text: string; files?: Attachment[] }): string[] {
  return [quote(text), ...files.map(({ path }) => `[attached ${JSON.stringify(path)}]`)]
}

/** The id that a script sends to is its own text, too. */
function stepName({ agentId, label }: { agentId?: string; label?: string }): string {
  const id = agentId === undefined || isAgentId(agentId) ? agentId : quotedName(agentId)
  return [id, label && quotedName(label)].map((part) => (part ? ` ${part}` : '')).join('')
}

/** Also takes it off those that have not run. */
function renderMessage(messages: Unrun, id: string | undefined, remark: string): string[] {
  const message = messages.get(id)
  messages.delete(id)
  if (!message) return []
  const args = JSON.stringify(message.workflow?.args)
  const heading = `[${message.workflow ? 'script' : 'message'} ${id}${remark}]`
  return [heading, ...renderContent(message), ...(args ? ['[args]', quote(args)] : [])]
}

function renderAnswer(messages: Unrun, carried: string[] = []): string[] {
  return carried.flatMap((id) => renderMessage(messages, id, ', the answer'))
}

function renderEvent(event: Logged, messages: Unrun): string[] {
  switch (event.type) {
    case 'seed':
      return [`[forked from ${event.from} with ${event.entries.length} entries of history]`]
    case 'message':
      messages.set(event.id, event)
      return []
    case 'turn-started':
      return [
        ...(event.preface === undefined ? [] : ['[notices]', quote(event.preface)]),
        ...renderMessage(messages, event.messageId, ''),
      ]
    case 'steered':
      return renderMessage(messages, event.messageId, ', during the turn')
    case 'withdrawn':
      return renderMessage(messages, event.messageId, ', withdrawn')
    case 'read':
      return renderAnswer(messages, event.notices)
    case 'unanswered':
      return ['[its question got no answer]']
    case 'access-asked':
      return [`[request ${event.id} for ${JSON.stringify(targetOf(event.access))}]`, quote(event.reason)]
    case 'access-answered':
      return [`[request ${event.id} ${event.granted ? 'approved' : 'denied'}]`]
    case 'assistant':
      return event.parts.flatMap(renderPart)
    case 'tool-result':
      return [
        ...renderAnswer(messages, event.notices),
        `[tool ${event.isError ? 'error' : 'result'} ${quotedName(event.name)}]`,
        ...renderContent(event),
      ]
    case 'nudge':
      return ['[nudge]', quote(event.text)]
    case 'denied':
      return ['[denied]', quote(event.what)]
    case 'reported':
      return [event.notice.question ? '[question]' : '[report]', quote(event.notice.output)]
    case 'structured':
      return ['[structured output]', quote(JSON.stringify(event.value))]
    case 'settled':
      return [`[settled: ${event.notice.stop_reason}]`, ...renderEffects(event.notice)]
    case 'checked':
      return [
        `[check ${event.passed ? 'passed' : 'failed'}]`,
        ...(event.feedback === undefined ? [quote(event.output)] : []),
      ]
    case 'landing-asked':
      return [`[asked to ${event.how} its branch]`]
    case 'call':
      return event.agentId === undefined ? [] : [`[asked to ${event.kind}${stepName(event)}]`]
    case 'call-ended':
      if (event.error !== undefined) return [`[refused${stepName(event)}]`, quote(event.error)]
      if (event.failure !== undefined) return [`[failed${stepName(event)}]`, quote(event.failure)]
      return event.agentId === undefined ? [] : [`[done${stepName(event)}]`]
    case 'call-reused':
      return [`[reused${stepName(event)}]`]
    case 'script-line':
      return [`[${event.kind}]`, quote(event.text)]
    case 'compacted':
      return ['[from here on its model saw a summary in place of the above]']
    case 'cut-off':
      return ['[the runtime stopped here and was restarted]']
    case 'turn-ended':
      return [
        ...(event.output ? ['[assistant]', quote(event.output)] : []),
        `[turn ended: ${event.stopReason}]`,
        ...(event.diagnostic === undefined ? [] : [quote(event.diagnostic)]),
      ]
    case 'header':
    case 'descriptor':
    case 'rights':
    case 'usage':
    case 'changed':
    case 'note':
    case 'state':
    case 'interrupted':
    case 'received':
    case 'delivered':
    case 'adopted':
    case 'moved':
    case 'committed':
    case 'landing-returned':
    case 'landing-started':
    case 'landing-ended':
      return []
  }
}

function afterLineBreaks(lines: string[]): string {
  return lines.map((line) => `\n${line}`).join('')
}

/** A stretch of the transcript, with a line break before each line. It brings `unrun` up to date. */
export function renderEvents(events: readonly Logged[], unrun: Unrun): string {
  return afterLineBreaks(events.flatMap((event) => renderEvent(event, unrun)))
}

/** The end of the transcript, in the same form. */
export function renderUnrun(unrun: Unrun): string {
  return afterLineBreaks(
    [...unrun].flatMap(([id, message]) => [`[message ${id}, not run yet]`, ...renderContent(message)]),
  )
}
