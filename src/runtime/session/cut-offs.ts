// Counts how often the process of an open turn has died under it.

import type { Logged } from '../contract/events.ts'

export interface CutOffs {
  total: number
  /** Since it last got through a step: those in which no other turn was at work, and those in which some were. */
  alone: number
  shared: number
  /** How far it has got since the last one. */
  reached?: 'response' | 'result'
}

export function foldCutOffs(cutOffs: CutOffs, event: Logged): void {
  if (event.type === 'cut-off') {
    const { blame = 'alone' } = event
    cutOffs.total += 1
    cutOffs.reached = undefined
    if (blame !== 'none') cutOffs[blame] += 1
  }
  if (event.type === 'tool-result' && cutOffs.reached) cutOffs.reached = 'result'
  if (event.type === 'call-ended') cutOffs.alone = cutOffs.shared = 0
  if (event.type !== 'assistant') return
  // A response alone is no progress: the call in it may be what kills.
  if (cutOffs.reached === 'result') cutOffs.alone = cutOffs.shared = 0
  cutOffs.reached ??= 'response'
}
