// The kinds of value that several groups of settings share.

import * as z from 'zod'
import { foldedName, withFoldedNames } from '../util/environment.ts'

export const name = z.string().min(1)
export const names = z.array(name)
export const variables = z.record(z.string(), z.string())
export const environment = variables.overwrite(withFoldedNames)
// Names are shown in refusals, so a key that was pasted in place of one must not get that far.
export const variableName = z
  .string()
  .regex(/^\w+$/, 'give the name of a variable alone, such as LAB_KEY, and keep its value in the environment')
  .overwrite(foldedName)
export const count = z.int().positive()

// Timers overflow after 24 days.
export const MAX_SECONDS = 2_000_000
export const seconds = z.number().positive().max(MAX_SECONDS)
