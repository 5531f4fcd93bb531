import { Refusal } from '../../runtime/contract/errors.ts'
import type { Driver } from '../../runtime/contract/provider.ts'
import { type Scripts, WORKFLOW_DRIVER } from '../../runtime/contract/workflow.ts'

function refuse(): never {
  throw new Refusal('UNSUPPORTED_CAPABILITY', 'This build has no sandbox for scripts.')
}

export const scripts: Scripts = { check: refuse, load: refuse }
export const workflowDriver: Driver = { name: WORKFLOW_DRIVER, inProcess: true, open: refuse }
