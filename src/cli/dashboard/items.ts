// Turns the events of a log into the items that the page receives.

import * as z from 'zod'
import type { EventOf, Logged, Part } from '../../runtime/contract/events.ts'
import type { Landing, Notice, Report, Settlement, StopReason } from '../../runtime/contract/notice.ts'
import type { Access } from '../../runtime/contract/sandbox.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { head } from '../../runtime/util/text.ts'
import { skipUnknown } from '../skip-unknown.ts'

const SUMMARY_CHARS = 160

type Content =
  /** `remarks` name its attachments, and a model or an effort that it switches to. */
  | { kind: 'message'; id: string; text: string; role?: 'steer' | 'answer'; remarks: string[] }
  /** An `offered` message counts as read once it has `joined`. */
  | { kind: 'started'; messageId?: string; offered?: string }
  /** These reached the model in the middle of a turn. Notices are among them. */
  | { kind: 'joined'; ids: string[] }
  | { kind: 'withdrawn'; messageId: string }
  | { kind: 'interrupted' }
  | { kind: 'request'; id: string; access: Access; reason: string }
  | ({ kind: 'decided' } & Pick<EventOf<'access-answered'>, 'id' | 'granted' | 'by'>)
  | { kind: 'words' | 'reasoning' | 'denied' | 'remark'; text: string }
  | { kind: 'structured'; text: string }
  | { kind: 'call'; id: string; name: string; gist: string; fields: [name: string, value: string][] }
  | { kind: 'result'; id: string; name: string; text: string; isError?: boolean }
  | { kind: 'checked'; passed: boolean; output: string }
  /** A try at landing that went back to the child. The last try is in the settlement. */
  | { kind: 'returned'; landing: Landing }
  | { kind: 'ended'; stopReason: StopReason; diagnostic?: string }
  /** `own` is true if this agent sent the notice, and false if it received it from a child. */
  | { kind: 'report'; notice: Report; own: boolean }
  | { kind: 'settlement'; notice: Settlement; own: boolean }
  | { kind: 'delivered'; noticeIds: string[] }
  | { kind: 'run'; script: string; name?: string; args?: string }
  | { kind: 'phase'; text: string }
  | { kind: 'logged'; text: string }
  /** A step, a call that was refused, or a throw that became null. */
  | { kind: 'failure'; cause: string; agentId?: string; label?: string }
  | { kind: 'changed'; files: string[] }

/** What the page shows of an event, or needs in order to place what it shows. */
export type Item = Content & { key: string; at: number }

const fields = z.record(z.string(), z.unknown())

function asText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value, null, 2)
}

function argumentsOf(input: Record<string, unknown>): { gist: string; fields: [string, string][] } {
  const given = Object.entries(input)
  // A bare "true" or "8" would say nothing.
  const values = given.map(([name, value]) => (typeof value === 'string' ? value : `${name}: ${JSON.stringify(value)}`))
  return { gist: head(values.join(' · '), SUMMARY_CHARS), fields: given.map(([name, value]) => [name, asText(value)]) }
}

function contentOfCall(part: Extract<Part, { type: 'tool-call' }>): Content[] {
  const call = { kind: 'call', id: part.id, name: part.name } as const
  const raw = { input: part.input }
  try {
    return [{ ...call, ...argumentsOf(fields.safeParse(parseJson(part.input)).data ?? raw) }]
  } catch (error) {
    // JSON can be nested too deeply to print, and one such call must not hide the whole transcript.
    if (!(error instanceof RangeError)) throw error
    return [{ ...call, ...argumentsOf(raw) }]
  }
}

function contentOfPart(part: Part): Content[] {
  switch (part.type) {
    case 'text':
    case 'reasoning':
      return part.text.trim() === '' ? [] : [{ kind: part.type === 'text' ? 'words' : 'reasoning', text: part.text }]
    case 'tool-call':
      return contentOfCall(part)
  }
  return skipUnknown(part)
}

function contentOfNotice(notice: Notice, own: boolean): Content[] {
  switch (notice.source) {
    case 'subagent-settled':
      return [{ kind: 'settlement', notice, own }]
    case 'subagent-report':
      return [{ kind: 'report', notice, own }]
  }
  return skipUnknown(notice)
}

function contentOfMessage({ id, text, steer, answers, files = [], model, effort }: EventOf<'message'>): Content {
  const role = answers !== undefined ? 'answer' : steer ? 'steer' : undefined
  const remarks = [
    ...files.map(({ path }) => `Attached: ${path}`),
    model && `Model: ${model}`,
    effort && `Effort: ${effort}`,
  ]
  return { kind: 'message', id, text, role, remarks: remarks.filter((remark) => remark !== undefined) }
}

function contentOf(event: Logged): Content[] {
  switch (event.type) {
    case 'seed':
      return [{ kind: 'remark', text: `Forked from ${event.from}, with ${event.entries.length} entries of history.` }]
    case 'message':
      if (!event.workflow) return [contentOfMessage(event)]
      return [
        {
          kind: 'run',
          script: event.text,
          name: event.workflow.name,
          args: JSON.stringify(event.workflow.args, null, 2),
        },
      ]
    case 'call-ended': {
      const { agentId, label, error, failure: cause = error } = event
      return cause === undefined ? [] : [{ kind: 'failure', cause, agentId, label }]
    }
    case 'script-line':
      if (event.kind !== 'caught') return [{ kind: event.kind === 'log' ? 'logged' : 'phase', text: event.text }]
      return event.key === undefined ? [{ kind: 'failure', cause: event.text }] : []
    case 'turn-started':
      return [{ kind: 'started', messageId: event.messageId, offered: event.offered }]
    case 'assistant':
      return event.parts.flatMap(contentOfPart)
    case 'tool-result':
      return [
        { kind: 'result', id: event.id, name: event.name, text: event.text, isError: event.isError },
        ...(event.notices ? [{ kind: 'joined' as const, ids: event.notices }] : []),
      ]
    case 'read':
      return [{ kind: 'joined', ids: event.notices }]
    case 'compacted':
      return [{ kind: 'remark', text: 'From here on the model has a summary in place of the earlier conversation.' }]
    case 'nudge':
      return [{ kind: 'remark', text: `The model was told: ${event.text}` }]
    case 'denied':
      return [{ kind: 'denied', text: event.what }]
    case 'structured':
      return [{ kind: 'structured', text: asText(event.value) }]
    case 'cut-off':
      return [{ kind: 'remark', text: 'The runtime stopped here and was restarted.' }]
    case 'turn-ended': {
      const { output, stopReason, diagnostic } = event
      const ended: Content = { kind: 'ended', stopReason, diagnostic }
      return output ? [{ kind: 'words', text: output }, ended] : [ended]
    }
    case 'reported':
    case 'settled':
    case 'received':
      return contentOfNotice(event.notice, event.type !== 'received')
    case 'delivered':
      return [{ kind: 'delivered', noticeIds: event.notices }]
    case 'changed':
      return [{ kind: 'changed', files: event.files }]
    case 'checked':
      return [{ kind: 'checked', passed: event.passed, output: event.output }]
    case 'landing-asked':
      return [
        {
          kind: 'remark',
          text: `Asked to ${event.how} its branch${event.resolve ? ', and to resolve what stands in the way' : ''}.`,
        },
      ]
    case 'landing-returned':
      return [{ kind: 'returned', landing: event.outcome }]
    case 'steered':
      return [{ kind: 'joined', ids: [event.messageId] }]
    case 'withdrawn':
      return [{ kind: 'withdrawn', messageId: event.messageId }]
    case 'interrupted':
      return [{ kind: 'interrupted' }]
    case 'unanswered':
      return [{ kind: 'remark', text: 'Nobody was left to answer its question.' }]
    case 'access-asked':
      return [{ kind: 'request', id: event.id, access: event.access, reason: event.reason }]
    case 'access-answered':
      return [{ kind: 'decided', id: event.id, granted: event.granted, by: event.by }]
    case 'committed':
    case 'landing-started':
    case 'landing-ended':
    case 'header':
    case 'descriptor':
    case 'rights':
    case 'usage':
    case 'note':
    case 'state':
    case 'adopted':
    case 'moved':
    case 'call':
    case 'call-reused':
      return []
  }
  return skipUnknown(event)
}

export function itemsOf(event: Logged): Item[] {
  return contentOf(event).map((content, index) => ({ ...content, key: `${event.seq}.${index}`, at: event.at }))
}
