// Lends the path policy and the model loop's shell to the runtime.

import { basename, dirname, join } from 'node:path'
import type { Sandboxes } from '../runtime/contract/sandbox.ts'
import { findPrograms } from './in-process/shell/programs.ts'
import { runOnce } from './in-process/shell/run-once.ts'
import { policyOf } from './policy.ts'
import { isLink } from './real-path.ts'

export const sandboxes: Sandboxes = {
  whyNoCommands(scope) {
    const programs = findPrograms(scope)
    return 'problem' in programs ? programs.problem : undefined
  },
  run: runOnce,
  firstUnwritable(scope, paths) {
    const policy = policyOf(scope)
    for (const path of paths) {
      const { why } = policy.write(isLink(path) ? join(dirname(path), basename(path)) : path)
      if (why !== undefined) return { path, why }
    }
    return undefined
  },
}
