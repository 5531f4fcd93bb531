// What was typed for each agent. It outlasts a reload, in the tab's session storage.

import { newId } from './new-id.ts'
import { storage } from './storage.ts'

/** A draft keeps its `callId`, so sending it again after a lost reply delivers it once. */
export interface Draft {
  message: string
  callId: string
  steer: boolean
  interrupt: boolean
}

/** Also holds those that are too large for the storage. */
const drafts = new Map<string, Draft>()

export function emptyDraft(): Draft {
  return { message: '', callId: newId(), steer: false, interrupt: false }
}

export function draftFor(agentId: string): Draft {
  const stored: Draft | null = drafts.get(agentId) ?? JSON.parse(storage.getItem(`draft ${agentId}`) ?? 'null')
  return stored ?? emptyDraft()
}

export function saveDraft(agentId: string, draft: Draft): void {
  drafts.set(agentId, draft)
  storage.removeItem(`draft ${agentId}`)
  try {
    if (draft.message !== '') storage.setItem(`draft ${agentId}`, JSON.stringify(draft))
  } catch {
    // The storage is full, so this one lasts only until a reload.
  }
}
