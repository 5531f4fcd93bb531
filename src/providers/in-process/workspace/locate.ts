// Turns the path in a call into the real one that is meant, if the policy allows it.

import { dirname } from 'node:path'
import { ellipsize } from '../../../runtime/util/text.ts'
import type { ToolContext } from './define.ts'
import { spelled } from './look-alikes.ts'
import {
  byLook,
  byLookInAnyCase,
  exists,
  meantPath,
  onlyTwin,
  readableTwins,
  type Seeker,
  unpasted,
} from './meant-path.ts'

export interface Located {
  /** A real path that the policy allows. */
  path: string
  /** Lines for the end of the result. */
  notes: string[]
}

function seekerOf(call: ToolContext): Seeker {
  return { read: (path) => call.policy.read(path), nameOf: (path) => ellipsize(spelled(call.show(path)), 200) }
}

/** For a file or folder that should exist. */
export function locate(call: ToolContext, access: 'read' | 'write', asked: string): Located {
  const seeker = seekerOf(call)
  const meant = meantPath(seeker, asked)
  const path = call.permit(access, meant)
  return { path, notes: meant !== asked && exists(path) ? [`[The name on disk is ${seeker.nameOf(meant)}.]`] : [] }
}

/**
 * For a file to write, which need not exist, nor its folders. A name in other letter case is another file here: the
 * model sees that difference, and may be about to delete the old one.
 */
export function locateForWriting(call: ToolContext, given: string): Located {
  const seeker = seekerOf(call)
  const literal = call.policy.read(given)
  const asked = !literal.isUntouchable && exists(literal.path) ? given : unpasted(given)
  const { path, isUntouchable } = call.policy.read(asked)
  const notes: string[] = []
  for (let start = path; !isUntouchable && !exists(start) && dirname(start) !== start; start = dirname(start)) {
    const twin = onlyTwin(seeker, start, byLook)
    if (twin !== undefined) {
      const note = `[The name on disk is ${seeker.nameOf(twin)}. To use a name as given, set exact.]`
      return { path: call.permit('write', twin + path.slice(start.length)), notes: [note] }
    }
    const [other] = readableTwins(seeker, start, byLookInAnyCase)
    if (other && notes.length === 0) notes.push(`[${seeker.nameOf(other)} also exists, in other letter case.]`)
  }
  return { path: call.permit('write', asked), notes }
}
