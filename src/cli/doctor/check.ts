import { once } from 'node:events'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { Handshake } from '../../runtime/contract/provider.ts'

/** Only `failure` makes the command fail. */
export type Status = 'ok' | 'info' | 'unverified' | 'warning' | 'failure' | 'skipped'

export interface Verdict {
  status: Status
  /** What was found, or the cause and the fix. */
  message: string
}

export interface Finding extends Verdict {
  check: string
}

export interface Bounds {
  seconds: number
  /** Ctrl-C. */
  signal: AbortSignal
}

export function verdictOf(found: Handshake): Verdict {
  return typeof found === 'string'
    ? { status: 'ok', message: found }
    : { status: 'unverified', message: found.unverified }
}

export function failureOf(error: unknown): Verdict {
  return { status: 'failure', message: error instanceof Refusal ? error.detail : messageOf(error) }
}

export function skipped(check: string, needs: string): Finding {
  return { check, status: 'skipped', message: `Mend ${needs} first.` }
}

export function isUsable({ status }: Verdict): boolean {
  return status === 'ok' || status === 'unverified'
}

/** What `work` gives, unless that takes too long, whether or not it heeds its signal. `fix` is for that case. */
export async function bounded<Result>(
  { seconds, signal: interrupted }: Bounds,
  fix: string,
  work: (signal: AbortSignal) => Result | Promise<Result>,
): Promise<Result> {
  interrupted.throwIfAborted()
  const overdue = new AbortController()
  // Not AbortSignal.timeout, which would let the process end while it waits on a promise alone.
  const timer = setTimeout(() => overdue.abort(), seconds * 1000)
  const signal = AbortSignal.any([interrupted, overdue.signal])
  try {
    return await Promise.race([once(signal, 'abort').then(() => Promise.reject(signal.reason)), work(signal)])
  } catch (error) {
    throw overdue.signal.aborted ? new Error(`No answer within ${seconds} s. ${fix}.`) : error
  } finally {
    clearTimeout(timer)
  }
}

/** Never rejects: a throw is a failure. */
export async function runCheck(
  bounds: Bounds,
  { check, ifSilent }: { check: string; ifSilent: string },
  work: (signal: AbortSignal) => Verdict | Promise<Verdict>,
): Promise<Finding> {
  return { check, ...(await bounded(bounds, `${ifSilent}, or raise --timeout`, work).catch(failureOf)) }
}
