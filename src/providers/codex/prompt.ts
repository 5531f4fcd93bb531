// What we say to Codex's model, and its form in Codex's protocol.

import type { Attachment } from '../../runtime/contract/attachment.ts'
import type { MessageId } from '../../runtime/contract/ids.ts'

/** The longest input that `turn/start` and `turn/steer` accept. */
export const MAX_INPUT_CHARS = 2 ** 20

export interface Prompt {
  /** The messages of ours that it has. */
  ids?: MessageId[]
  /** It begins our turn. It then goes by the turn's id as well, since notices alone have no other. */
  opens?: boolean
  texts: string[]
  files?: Attachment[]
  /** To be called once: whether Codex took it. */
  sent?: (reached: boolean) => void
}

export function inputOf(prompts: Prompt[]): object[] {
  const texts = prompts.flatMap((prompt) => prompt.texts).filter((text) => text !== '')
  const files = prompts.flatMap((prompt) => prompt.files ?? [])
  return [
    ...texts.map((text, index) => ({ type: 'text', text: index === 0 ? text : `\n\n${text}`, text_elements: [] })),
    ...files.map(({ mediaType, data }) => ({ type: 'image', url: `data:${mediaType};base64,${data}` })),
  ]
}

/** With room for the blank line before each text. */
export function charsOf(texts: string[]): number {
  return texts.reduce((sum, text) => sum + text.length + 2, 0)
}

/** Codex keeps this with the message in its history, and names it in its receipt. */
export function clientIdOf(ids: string[]): string | undefined {
  return ids.join(' ') || undefined
}

export function idsIn(clientId: string | null | undefined): MessageId[] {
  return (clientId?.split(' ') ?? []) as MessageId[]
}
