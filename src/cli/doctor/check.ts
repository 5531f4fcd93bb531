// What a check returns, and how one is run within a time limit.

import { once } from 'node:events'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { Handshake } from '../../runtime/contract/provider.ts'

/** Only `failure` makes the command fail. */
export type CheckStatus = 'ok' | 'info' | 'unverified' | 'warning' | 'failure' | 'skipped'

export interface CheckResult {
  status: CheckStatus
  /** What was found, or the cause and the fix. */
  message: string
}

export interface Finding extends CheckResult {
  check: string
}

export interface CheckLimits {
  seconds: number
  /** Ctrl-C. */
  signal: AbortSignal
  /** A server asks, for a user who may have no terminal. No fix names a command or a flag of ours. */
  isForHost?: boolean
}

export function resultOfHandshake(found: Handshake): CheckResult {
  return typeof found === 'string'
    ? { status: 'ok', message: found }
    : { status: 'unverified', message: found.unverified }
}

export function failureOf(error: unknown): CheckResult {
  return { status: 'failure', message: error instanceof Refusal ? error.detail : messageOf(error) }
}

export function skipped(check: string, needs: string): Finding {
  return { check, status: 'skipped', message: `Mend ${needs} first.` }
}

export function isUsable({ status }: CheckResult): boolean {
  return status === 'ok' || status === 'unverified'
}

export function orRaiseTimeout({ isForHost }: CheckLimits, fix: string): string {
  return isForHost ? fix : `${fix}, or raise --timeout`
}

/** Rejects on a timeout or Ctrl-C, even if `work` ignores its signal. `fix` is the advice given on a timeout. */
export async function withTimeout<Result>(
  { seconds, signal: interrupted }: CheckLimits,
  fix: string,
  work: (signal: AbortSignal) => Result | Promise<Result>,
): Promise<Result> {
  interrupted.throwIfAborted()
  const timeout = new AbortController()
  // Not AbortSignal.timeout, which would let the process end while it waits on a promise alone.
  const timer = setTimeout(() => timeout.abort(), seconds * 1000)
  const signal = AbortSignal.any([interrupted, timeout.signal])
  try {
    return await Promise.race([once(signal, 'abort').then(() => Promise.reject(signal.reason)), work(signal)])
  } catch (error) {
    throw timeout.signal.aborted ? new Error(`No answer within ${seconds} s. ${fix}.`) : error
  } finally {
    clearTimeout(timer)
  }
}

/** Never rejects: a throw is a failure. */
export async function runCheck(
  limits: CheckLimits,
  { check, timeoutFix }: { check: string; timeoutFix: string },
  work: (signal: AbortSignal) => CheckResult | Promise<CheckResult>,
): Promise<Finding> {
  return { check, ...(await withTimeout(limits, orRaiseTimeout(limits, timeoutFix), work).catch(failureOf)) }
}
