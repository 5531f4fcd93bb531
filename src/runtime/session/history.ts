import type { Seed } from '../contract/conversation.ts'
import type { Entry, EventOf, Input, Logged } from '../contract/events.ts'
import { amendsTask } from './inbox.ts'

export function inputOf(preface: string | undefined, message: EventOf<'message'> | undefined): Input {
  const said = message?.intro === undefined ? message?.text : `${message.intro}\n\n${message.text}`
  const text = [preface, said].filter((part) => part !== undefined).join('\n\n')
  return {
    type: 'input',
    text,
    ...(preface !== undefined && { prefaceChars: text.length - (said?.length ?? 0) }),
    ...(message?.files && { files: message.files }),
    ...(message && amendsTask(message) && { amends: true }),
  }
}

/** The conversation in a log. A message enters it when its turn starts or it joins one, not when it is accepted. */
export function historyOf(events: readonly Logged[]): Entry[] {
  const messages = new Map<string | undefined, EventOf<'message'>>()
  return events.flatMap((event): Entry[] => {
    switch (event.type) {
      case 'seed':
        return event.entries.map((entry) => (entry.type === 'input' ? { ...entry, inherited: true } : entry))
      case 'message':
        messages.set(event.id, event)
        return []
      case 'turn-started':
        return event.offered && event.preface === undefined
          ? []
          : [inputOf(event.preface, messages.get(event.messageId))]
      case 'steered':
        return [{ ...inputOf(undefined, messages.get(event.messageId)), isMidTurn: true }]
      case 'assistant':
        return [{ type: event.type, parts: event.parts, model: event.model, refused: event.refused }]
      case 'tool-result': {
        const { type, id, name, text, isError, files, keep } = event
        return [{ type, id, name, text, isError, files, keep }]
      }
      case 'nudge':
        return [{ type: event.type, text: event.text }]
      case 'compacted':
        return [{ type: event.type, summary: event.summary, notesAt: event.notesAt, files: event.files }]
      case 'header':
      case 'descriptor':
      case 'rights':
      case 'usage':
      case 'changed':
      case 'denied':
      case 'note':
      case 'state':
      case 'structured':
      case 'turn-ended':
      case 'interrupted':
      case 'cut-off':
      case 'reported':
      case 'settled':
      case 'received':
      case 'delivered':
      case 'read':
      case 'adopted':
      case 'moved':
      case 'withdrawn':
      case 'unanswered':
      case 'access-asked':
      case 'access-answered':
      case 'checked':
      case 'committed':
      case 'landing-asked':
      case 'landing-returned':
      case 'landing-started':
      case 'landing-ended':
      case 'call':
      case 'call-ended':
      case 'call-reused':
      case 'script-line':
        return []
    }
  })
}

/** What a fork inherits: everything up to the last finished turn. */
export function finishedHistoryOf(events: readonly Logged[]): Entry[] {
  return historyOf(events.slice(0, events.findLastIndex(({ type }) => type === 'turn-ended' || type === 'seed') + 1))
}

export function seedOf(events: readonly Logged[]): Seed {
  const { entries = [], native } = events.find((event) => event.type === 'seed') ?? {}
  return { entries, native }
}
