import { messageOf } from '../../runtime/contract/errors.ts'

/** All that fetch itself says is "fetch failed", and a host with several addresses fails with no message at all. */
export function networkCause(error: unknown): string {
  const cause = error instanceof TypeError ? (error.cause ?? error) : error
  return cause instanceof AggregateError ? cause.errors.map(messageOf).join(', ') : messageOf(cause)
}
