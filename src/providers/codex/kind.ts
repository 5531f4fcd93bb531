// The `codex` driver and its providers. The code that runs a child loads on first use.

import type { ChildToolServer, Delegation, Driver, Prepared, ProviderKind } from '../../runtime/contract/provider.ts'
import type { ProviderSettings } from '../../runtime/contract/settings.ts'
import { credentialsOf } from '../subprocess/credentials.ts'
import {
  commandOf,
  leastRights,
  programDataOf,
  programOf,
  programProblem,
  storedProgram,
} from '../subprocess/program.ts'
import { checkProviderManaged } from '../subprocess/provider-managed.ts'
import type { AppServerPool } from './app-server.ts'
import { CODEX, MIN_VERSION } from './product.ts'

const NO_NETWORK_NOTE = 'allowedDomains does not reach Codex: its sandboxed commands have no network.'

export function codexKind(toolServer: ChildToolServer): ProviderKind {
  const pool: AppServerPool = new Set()
  const driver: Driver = {
    name: 'codex',
    canSteer: true,
    confirmsInput: true,
    canResume: true,
    canGrant: ({ data }) => data?.providerManaged !== true,
    credentials: (descriptor, context) => credentialsOf(storedProgram(descriptor, context), CODEX, context),
    verify: (descriptor, context) =>
      void commandOf(storedProgram(descriptor, context), CODEX, leastRights({ context })),
    // Codex passes any name to its endpoint, so only a request can tell whether it is right.
    switchModel: ({ model }) => model,
    whyNoFile: async (...asked) => (await import('./models.ts')).whyNoFile(pool, ...asked),
    forks: {
      vendor: async (...asked) => (await import('./fork/child.ts')).vendorOfChild(pool, ...asked),
      intake: async (...asked) => (await import('./fork/child.ts')).intakeOf(pool, ...asked),
      read: async (child) => (await import('./fork/read.ts')).readChild(child),
    },
    open: async (launch) => (await import('./worker.ts')).openWorker(launch, pool, toolServer),
    async close() {
      await Promise.all([...pool].map((server) => server.close()))
    },
  }
  return {
    driver,
    hosts: [
      {
        knows: ({ client, meta }) => client === 'codex-mcp-client' || meta?.['x-codex-turn-metadata'] !== undefined,
        read: async (call) => (await import('./fork/read.ts')).readHost(call),
      },
    ],
    presets: { codex: { driver: 'codex', command: 'codex' } },
    provide(name, given) {
      const settings = { command: 'codex', ...given }
      return {
        name,
        description: settings.description ?? "A child on the user's Codex, with its own login, models and tools.",
        driver,
        capabilities: { outputSchema: true, depthLimit: true, persona: true, model: true, effort: true, skills: true },
        knowsModel: (model) => /^(gpt-|o\d|codex-)/.test(model),
        problem: (context, options) => programProblem(name, settings, CODEX, context, options),
        handshake: async (context, signal) =>
          (await import('./handshake.ts')).handshake(programOf(name, settings, context), context, signal),
        prepare: (delegation) => prepare(name, settings, delegation),
        prepareContinuable: (delegation) => prepare(name, settings, delegation),
      }
    },
  }
}

/** Codex's own commands have no network, so `allowedDomains` needs the shell that we lend it. */
async function networkNotes(scope: Delegation): Promise<string[]> {
  if (scope.sandbox === 'full-access' || scope.context.settings.allowedDomains.length === 0) return []
  const { findPrograms } = await import('../in-process/shell/programs.ts')
  return 'problem' in findPrograms(scope) ? [NO_NETWORK_NOTE] : []
}

async function prepare(name: string, settings: ProviderSettings, delegation: Delegation): Promise<Prepared> {
  const { context, model = settings.model ?? delegation.inheritedModel } = delegation
  const providerManaged = settings.sandbox === 'provider-managed'
  const notes = providerManaged ? checkProviderManaged(name, settings, delegation) : await networkNotes(delegation)
  const program = programOf(name, settings, context)
  const { checkVersion } = await import('../subprocess/version.ts')
  await checkVersion(commandOf(program, CODEX, leastRights(delegation)), CODEX, MIN_VERSION)
  return { model, data: { ...programDataOf(program), providerManaged }, notes }
}
