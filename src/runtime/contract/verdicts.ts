// How a check or a landing ended, in a few words. It has no schema, so that the dashboard's page loads no zod.

import { oneLine } from '../util/text.ts'

interface Ending {
  landed: boolean
  discarded?: true
  commit?: string
  into?: string
}

export function verdictOf({ passed, rounds }: { passed: boolean; rounds: number }): string {
  if (rounds === 0) return 'never ran'
  return `${passed ? 'passed' : 'failed'}${rounds > 1 ? ` (run ${rounds} times)` : ''}`
}

export function isFailedLanding({ landed, discarded }: Ending): boolean {
  return !landed && !discarded
}

export function headlineOf({ landed, discarded, commit, into }: Ending): string {
  if (!landed) return discarded ? 'Discarded' : 'Not landed'
  return `Landed${into === undefined ? '' : ` on ${JSON.stringify(oneLine(into))}`}${commit ? ` as ${oneLine(commit)}` : ''}`
}
