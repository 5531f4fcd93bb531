import type { Limits } from '../limits.ts'
import { makeApi } from './api.ts'
import { banUnrepeatable } from './bans.ts'
import { makeGuest } from './channel.ts'
import { makeValues } from './values.ts'

/** tsx wraps each function in a call of this. */
export const NAME_HELPER = 'const __name = (named) => named;'

/** A function that takes `emit`, prepares the VM and gives its `Guest`. */
export function preludeOf(limits: Limits): string {
  return `(function (emit) { 'use strict'; ${NAME_HELPER}
    (${banUnrepeatable.toString()})()
    const values = (${makeValues.toString()})(), limits = ${JSON.stringify(limits)}
    return (${makeGuest.toString()})(emit, values, limits, (channel) => (${makeApi.toString()})(channel, values, limits))
  })`
}
