import type { Attachment } from '../../runtime/contract/attachment.ts'
import type { Entry } from '../../runtime/contract/events.ts'
import { seedText } from '../../runtime/contract/seed-text.ts'

export interface SeedPrompt {
  text: string
  files: Attachment[]
}

/** A fork's history, to put ahead of its first prompt. */
export function seedPrompt(entries: readonly Entry[]): SeedPrompt {
  const files = entries.flatMap((entry) => ('files' in entry ? (entry.files ?? []) : []))
  const attached = `Its images and PDFs (${files.length}) are the first that are attached to this message, in order.`
  return { text: [seedText(entries), ...(files.length > 0 ? [attached] : [])].join(' '), files }
}
