import { mkdirSync } from 'node:fs'
import type { Scope } from '../runtime/contract/sandbox.ts'
import { isGone } from '../runtime/util/folder-identity.ts'
import { orElse } from '../runtime/util/shortage.ts'
import { realPathOrSelf } from './real-path.ts'

/** A grant is for the path that the person saw, so it does not follow a link that has since been put in its way. */
export function grantedFolders({ grants }: Pick<Scope, 'grants'>): string[] {
  return (grants?.write ?? []).filter((folder) => realPathOrSelf(folder) === folder)
}

/** A sandbox can open only a folder that exists. Where one cannot be made, a write to it gives the cause. */
export function makeGrantedFolders(scope: Pick<Scope, 'grants'> & { cwd?: string }): void {
  // One that lies in a folder which was taken away would bring that back.
  if (scope.cwd !== undefined && isGone(scope.cwd)) return
  for (const folder of grantedFolders(scope)) orElse(undefined, () => mkdirSync(folder, { recursive: true }))
}
