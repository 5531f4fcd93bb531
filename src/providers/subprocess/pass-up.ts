// Turns an external program's own request for permission into a request for a grant.

import { dirname } from 'node:path'
import type { Turn } from '../../runtime/contract/provider.ts'
import type { Access } from '../../runtime/contract/sandbox.ts'
import { policyOf, type Scope } from '../policy.ts'
import { denialOf } from '../request-access.ts'

export type RequestAccess = NonNullable<Turn['requestAccess']>

/** The narrowest grant that lets a child write this file. None if it needs none, or if none would open the file. */
export function accessToWrite(scope: Scope, file: string): { write: string } | undefined {
  const { path, why } = policyOf(scope).write(file)
  if (why === undefined) return undefined
  const write = dirname(path)
  const isOpened = policyOf({ ...scope, grants: { write: [write], domains: [] } }).write(file).why === undefined
  return isOpened ? { write } : undefined
}

/** Resolves once it is granted. Otherwise throws what to tell the model. */
export async function passUp(
  request: RequestAccess,
  asked: Access,
  reason: string,
  signal: AbortSignal,
): Promise<void> {
  const { granted, access } = await request(asked, reason, signal)
  if (!granted) throw new Error(denialOf(access))
}
