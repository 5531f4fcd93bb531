// The `acp` driver, for agents that speak the Agent Client Protocol, and its providers. The code that runs a child
// loads on first use.

import type { ChildToolServer, Delegation, Driver, Prepared, ProviderKind } from '../../runtime/contract/provider.ts'
import { credentialsOf } from '../subprocess/credentials.ts'
import { commandOf, leastRights, programProblem, storedProgram } from '../subprocess/program.ts'
import { consentProblem } from '../subprocess/provider-managed.ts'
import { HOSTS } from './hosts.ts'
import { productOf } from './product.ts'

export function acpKind(toolServer: ChildToolServer): ProviderKind {
  const driver: Driver = {
    name: 'acp',
    // A name such as Gemini's "auto" has no price: only the responses say which model ran.
    pricedByUsage: true,
    confirmsInput: true,
    // An agent that cannot load a session may still not have had the prompt.
    canResume: true,
    canGrant: ({ data }) => data?.takesGrants === true,
    credentials(descriptor, context) {
      const program = storedProgram(descriptor, context)
      return credentialsOf(program, productOf(program.command), context)
    },
    verify(descriptor, context) {
      const program = storedProgram(descriptor, context)
      commandOf(program, productOf(program.command), leastRights({ context }))
    },
    async switchModel(descriptor, context) {
      const { checkModel } = await import('./probe.ts')
      await checkModel({ program: storedProgram(descriptor, context), context }, descriptor)
      return descriptor.model
    },
    async whyNoFile(file, descriptor, context) {
      const { whyNoFile } = await import('./probe.ts')
      return whyNoFile({ program: storedProgram(descriptor, context), context }, file, descriptor.model)
    },
    forks: {
      vendor: async (descriptor, context) =>
        (await (await import('./forks.ts')).destinationOf(descriptor, context)).vendor,
      intake: async (descriptor, offer) => (await import('./forks.ts')).intake(descriptor, offer),
      read: async (child) => (await import('./forks.ts')).readChild(child),
    },
    open: async (launch) => (await import('./worker.ts')).openWorker(launch, toolServer),
  }
  return {
    driver,
    hosts: HOSTS,
    presets: {
      gemini: { driver: 'acp', command: 'gemini', args: ['--acp'], description: "Gemini CLI, on the user's login." },
      opencode: { driver: 'acp', command: 'opencode', args: ['acp'], description: "opencode, on the user's login." },
    },
    provide(name, settings) {
      const prepareChild = async (delegation: Delegation): Promise<Prepared & { resumes: boolean }> =>
        (await import('./prepare.ts')).prepare(name, settings, delegation)
      return {
        name,
        description: settings.description ?? 'An agent that speaks the Agent Client Protocol.',
        driver,
        // `prepare` checks persona, model and effort again, once the agent has said whether it takes them.
        capabilities: {
          outputSchema: true,
          persona: true,
          model: true,
          effort: true,
          depthLimit: productOf(settings.command).depthLimit,
        },
        knowsModel: (model) => productOf(settings.command).models?.test(model) ?? false,
        problem: (context, options) =>
          programProblem(name, settings, productOf(settings.command), context, options) ??
          consentProblem(name, settings, context, options),
        handshake: async (context, signal) => (await import('./prepare.ts')).handshake(name, settings, context, signal),
        prepare: prepareChild,
        prepareContinuable: prepareChild,
        canContinue: async (delegation) => (await prepareChild(delegation)).resumes,
      }
    },
  }
}
