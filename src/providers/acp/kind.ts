import type { Delegation, Driver, Prepared, ProviderKind, ChildToolServer } from '../../runtime/contract/provider.ts'
import { commandOf, placeOf, programProblem, storedProgram } from '../subprocess/program.ts'
import { consentProblem } from '../subprocess/provider-managed.ts'
import { isKnown, productOf } from './product.ts'

export function acpKind(toolServer: ChildToolServer): ProviderKind {
  const driver: Driver = {
    name: 'acp',
    verify(descriptor, context) {
      const program = storedProgram(descriptor, context)
      commandOf(program, productOf(program.command), placeOf({ context }))
    },
    open: async (launch) => (await import('./worker.ts')).openWorker(launch, toolServer),
  }
  return {
    driver,
    presets: {
      gemini: { driver: 'acp', command: 'gemini', args: ['--acp'], description: "Gemini CLI, on the user's login." },
      opencode: { driver: 'acp', command: 'opencode', args: ['acp'], description: "opencode, on the user's login." },
    },
    provide(name, settings) {
      const check = async (delegation: Delegation): Promise<Prepared & { resumes: boolean }> =>
        (await import('./prepare.ts')).prepare(name, settings, delegation)
      return {
        name,
        description: settings.description ?? 'An agent that speaks the Agent Client Protocol.',
        driver,
        // Whether this agent takes a persona or a model is known once it has been asked, in `prepare`.
        capabilities: { outputSchema: true, persona: true, model: true, depthLimit: isKnown(settings.command) },
        knowsModel: (model) => productOf(settings.command).models?.test(model) ?? false,
        problem: (context) =>
          programProblem(name, settings, productOf(settings.command), context) ??
          consentProblem(name, settings, context),
        prepare: check,
        prepareContinuable: check,
        canContinue: async (delegation) => (await check(delegation)).resumes,
      }
    },
  }
}
