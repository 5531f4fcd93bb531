// The driver of workflows, and what planning one needs. The sandbox loads on first use.

import type { Driver, Launch, Outcome, Turn } from '../../runtime/contract/provider.ts'
import { type Scripts, WORKFLOW_DRIVER } from '../../runtime/contract/workflow.ts'

export const scripts: Scripts = {
  check: async (source) => (await import('./script.ts')).checkScript(source),
  load: async (name, scope) => (await import('./saved.ts')).loadSaved(name, scope),
}

async function run(launch: Launch, { workflow, signal }: Turn): Promise<Outcome> {
  if (!workflow) throw new Error('Only a workflow can run on this driver.')
  const { descriptor, sandbox, context } = launch
  const script = (await import('./script.ts')).openScript(workflow.source, workflow.args)
  const close = (): void => void script.close()
  signal.addEventListener('abort', close)
  try {
    signal.throwIfAborted()
    return await workflow.drive({
      advance: (given) => script.advance(given),
      read: async (call) =>
        call.kind === 'load'
          ? scripts.load(call.name, { cwd: descriptor.cwd, sandbox, context })
          : (await import('./glob.ts')).globFiles(call, launch, signal),
    })
  } finally {
    signal.removeEventListener('abort', close)
    await script.close()
  }
}

export const workflowDriver: Driver = {
  name: WORKFLOW_DRIVER,
  inProcess: true,
  open: (launch) => ({ run: (turn) => run(launch, turn) }),
}
