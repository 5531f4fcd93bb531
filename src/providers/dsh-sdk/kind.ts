// The `dsh-sdk` driver, for DeepSeek Harness, and its providers. The code that runs a child loads on first use.

import type { ChildToolServer, Delegation, Driver, Prepared, ProviderKind } from '../../runtime/contract/provider.ts'
import { credentialsOf } from '../subprocess/credentials.ts'
import { commandOf, leastRights, programProblem, storedProgram } from '../subprocess/program.ts'
import { consentProblem } from '../subprocess/provider-managed.ts'
import { DSH } from './product.ts'

export function dshKind(toolServer: ChildToolServer): ProviderKind {
  const driver: Driver = {
    name: 'dsh-sdk',
    credentials: (descriptor, context) => credentialsOf(storedProgram(descriptor, context), DSH, context),
    // Only a turn whose prompt it cannot have had: it does not show what a restored session holds.
    canResume: true,
    verify(descriptor, context) {
      commandOf(storedProgram(descriptor, context), DSH, leastRights({ context }))
    },
    async switchModel(descriptor, context) {
      const { checkEffort } = await import('./probe.ts')
      await checkEffort({ program: storedProgram(descriptor, context), context }, descriptor)
      return descriptor.model
    },
    async whyNoFile(file, descriptor, context) {
      const { whyNoFile } = await import('./probe.ts')
      return whyNoFile({ program: storedProgram(descriptor, context), context }, file, descriptor.model)
    },
    forks: {
      async vendor(descriptor, context) {
        const command = commandOf(storedProgram(descriptor, context), DSH, leastRights({ context }))
        return (await import('./vendor.ts')).vendorOf(descriptor, command)
      },
      intake: () => ({}),
    },
    open: async (launch) => (await import('./worker.ts')).openWorker(launch, toolServer),
  }
  return {
    driver,
    presets: { dsh: { driver: 'dsh-sdk', command: 'dsh' } },
    provide(name, given) {
      const settings = { command: 'dsh', ...given }
      const prepareChild = async (delegation: Delegation): Promise<Prepared & { resumes: boolean }> =>
        (await import('./prepare.ts')).prepare(name, settings, delegation)
      return {
        name,
        description: settings.description ?? 'DeepSeek Harness, with its own tools and sandbox.',
        driver,
        capabilities: { outputSchema: true, model: true, effort: true, depthLimit: true },
        knowsModel: (model) => model.startsWith('deepseek-'),
        problem: (context, options) =>
          programProblem(name, settings, DSH, context, options) ?? consentProblem(name, settings, context, options),
        prepare: prepareChild,
        prepareContinuable: prepareChild,
        canContinue: async (delegation) => (await prepareChild(delegation)).resumes,
      }
    },
  }
}
