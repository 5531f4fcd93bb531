// What our log keeps of a child's session in Claude Code.

import * as z from 'zod'
import { handedSoFar } from './input.ts'

/**
 * `asked` is true once the conversation has made a model request. From then on it has a history that must not be lost.
 */
export const savedState = handedSoFar.extend({ session: z.uuid(), asked: z.boolean() })
export type State = z.infer<typeof savedState>
