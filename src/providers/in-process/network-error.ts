import { errnoOf, messageOf } from '../../runtime/contract/errors.ts'

/**
 * The real cause of a failed request. Fetch itself says only "fetch failed", and if a name has several addresses, the
 * cause is a list of errors with no message of its own.
 */
export function networkCause(error: unknown): string {
  const cause = error instanceof TypeError ? (error.cause ?? error) : error
  return cause instanceof AggregateError ? cause.errors.map(messageOf).join(', ') : messageOf(cause)
}

/** The codes, such as ECONNREFUSED, of an error and of all that caused it. */
export function networkCodes(error: unknown): string[] {
  if (!(error instanceof Error)) return []
  const causes: unknown[] = error instanceof AggregateError ? error.errors : [error.cause]
  return [errnoOf(error) ?? [], ...causes.map(networkCodes)].flat()
}
