// The `claude-code` driver and its providers. The code that runs a child loads on first use.

import { Refusal } from '../../runtime/contract/errors.ts'
import type { ChildToolServer, Delegation, Driver, Prepared, ProviderKind } from '../../runtime/contract/provider.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { credentialsOf } from '../subprocess/credentials.ts'
import {
  commandOf,
  leastRights,
  type Program,
  programDataOf,
  programOf,
  programProblem,
  storedProgram,
} from '../subprocess/program.ts'
import { comesByDownload, findSdk, sdkBesideUs, sdkMissing } from './install.ts'
import { callIdOf, CLAUDE, MIN_VERSION } from './product.ts'
import { TOOL_NAMES } from './tools.ts'

const NAME = 'claude-code'

async function checkInstallation(program: Program, context: Context): Promise<void> {
  const command = commandOf(program, CLAUDE, leastRights({ context }))
  const [{ checkVersion }, { loadSdk }] = await Promise.all([import('../subprocess/version.ts'), import('./sdk.ts')])
  await loadSdk(context)
  await checkVersion(command, CLAUDE, MIN_VERSION)
}

export function claudeCodeKind(toolServer: ChildToolServer): ProviderKind {
  const beside = sdkBesideUs()
  // Its first use says what is wrong with it.
  if (beside) import('./sdk.ts').then(({ holdSdk }) => holdSdk(beside)).catch(() => {})

  const driver: Driver = {
    name: NAME,
    credentials: (descriptor, context) => credentialsOf(storedProgram(descriptor, context), CLAUDE, context),
    verify: (descriptor, context) => checkInstallation(storedProgram(descriptor, context), context),
    pricedByUsage: true,
    canSteer: true,
    confirmsInput: true,
    canResume: true,
    canGrant: true,
    // Only Claude Code knows which models the account has.
    switchModel: ({ model }) => model,
    whyNoFile: () => undefined,
    forks: {
      vendor: async (descriptor, context) => (await import('./fork/vendor.ts')).vendorOfChild(descriptor, context),
      intake: async (descriptor, offer) => (await import('./fork/seed.ts')).intakeOf(descriptor, offer),
      read: async (child) => (await import('./fork/read.ts')).readChild(child),
    },
    async open(launch) {
      const { openClaude } = await import('./worker.ts')
      return openClaude(launch, toolServer)
    },
  }

  return {
    driver,
    presets: { [NAME]: { driver: NAME, command: 'claude' } },
    hosts: [
      {
        knows: (origin) => origin.client === NAME || callIdOf(origin) !== undefined,
        read: async (call) => ({ provider: NAME, ...(await (await import('./fork/read.ts')).readHost(call)) }),
      },
    ],
    provide(name, given) {
      const settings = { command: 'claude', ...given }
      const sandboxSettingProblem = ({ settingsFile }: Context): string | undefined =>
        settings.sandbox && `Claude Code is held to our sandbox. Remove providers.${name}.sandbox from ${settingsFile}.`

      async function prepare({ context, model, inheritedModel }: Delegation): Promise<Prepared> {
        const problem = sandboxSettingProblem(context)
        if (problem) throw new Refusal('BAD_CONFIG', problem)
        const program = programOf(name, settings, context)
        await checkInstallation(program, context)
        return { model: model ?? settings.model ?? inheritedModel, data: programDataOf(program) }
      }

      return {
        name,
        description: settings.description ?? "Claude Code, on the user's own login.",
        driver,
        capabilities: {
          outputSchema: true,
          depthLimit: true,
          toolFilter: true,
          persona: true,
          model: true,
          effort: true,
          skills: true,
        },
        toolNames: () => [...TOOL_NAMES],
        knowsModel: (model) => /^(claude-[\w.-]+|fable|opus|sonnet|haiku)(\[1m\])?$/.test(model),
        problem: (context, options) =>
          sandboxSettingProblem(context) ??
          programProblem(name, settings, CLAUDE, context, options) ??
          (findSdk(context.dataDir) || comesByDownload(context) ? undefined : sdkMissing(context)),
        handshake: async (context, signal) =>
          (await import('./handshake.ts')).handshake(programOf(name, settings, context), context, signal),
        prepare,
        prepareContinuable: prepare,
      }
    },
  }
}
