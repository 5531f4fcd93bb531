// Lends the path policy and the model loop's shell to the runtime.

import type { Sandboxes } from '../runtime/contract/sandbox.ts'
import { grantable } from './grantable.ts'
import { findPrograms } from './in-process/shell/programs.ts'
import { runOnce } from './in-process/shell/run-once.ts'
import { policyOf } from './policy.ts'
import { readAttachment } from './read-attachment.ts'

export const sandboxes: Sandboxes = {
  whyNoCommands(scope) {
    const programs = findPrograms(scope)
    return 'problem' in programs ? programs.problem : undefined
  },
  run: runOnce,
  read: readAttachment,
  firstUnwritable: (scope, paths) => policyOf(scope).firstUnwritable(paths),
  grantable,
}
