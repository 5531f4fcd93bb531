// Chooses the images and PDFs that outlast a compaction.

import type { Attachment } from '../../../runtime/contract/attachment.ts'
import { type Conversation, filesOf } from '../conversation.ts'
import { tokensOfFile } from '../models/files/file-size.ts'

/** Of the room. A message's files are part of the task, but a tool's can be read again. */
const MESSAGES_SHARE = 0.75
const RESULTS_SHARE = 0.4

export interface KeptFiles {
  kept: Attachment[]
  tokens: number
  /** The paths of the rest that could be read again. */
  dropped: string[]
  /** The paths of those that would only fill the context again. */
  tooLarge: string[]
  /** The paths of those of either kind that came with a message. */
  droppedFromMessages: string[]
}

/** Keeps those of the messages that are kept, newest first, and those of the results that the model has not read yet. */
export function keptFiles(conversation: Conversation, room: number): KeptFiles {
  const { entries, essentials, lastStep } = conversation
  const kept: Attachment[] = []
  let tokens = 0
  const keep = (files: Attachment[], share: number): void => {
    for (const file of files) {
      const more = tokensOfFile(file)
      if (tokens + more > room * share) continue
      kept.push(file)
      tokens += more
    }
  }
  for (const input of essentials.inputs.toReversed()) keep(conversation.shownIn(input), MESSAGES_SHARE)
  for (const result of lastStep) keep(conversation.shownIn(result), RESULTS_SHARE)

  // An earlier compaction holds copies, so files are compared by content.
  const droppedOf = (files: Attachment[]): string[] => [
    ...new Set(files.filter((file) => !kept.some(({ data }) => data === file.data)).map(({ path }) => path)),
  ]
  const inputs = [...essentials.inputs, ...entries.filter(({ type }) => type === 'input')]
  const all = [...inputs, ...entries].flatMap(filesOf)
  const tooLarge = droppedOf(all.filter((file) => tokensOfFile(file) > room * MESSAGES_SHARE))
  return {
    kept,
    tokens,
    dropped: droppedOf(all).filter((path) => !tooLarge.includes(path)),
    tooLarge,
    droppedFromMessages: droppedOf(inputs.flatMap(filesOf)),
  }
}
