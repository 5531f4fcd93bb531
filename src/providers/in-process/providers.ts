// The `spawn` and `fork` providers, and the driver that runs our own model loop for both.

import type { Delegation, Driver, Launch, Prepared, Provider } from '../../runtime/contract/provider.ts'
import { REQUEST_ACCESS } from '../../runtime/contract/sandbox.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { SKILL } from '../instructions/skill-tool.ts'
import { openLoop } from './loop.ts'
import { ServerPool } from './mcp/pool.ts'
import { serversOf } from './mcp/servers.ts'
import { chooseFallback, chooseModel, knowsModel, vendorOf } from './models/endpoint/choice.ts'
import { credentialsOf } from './models/endpoint/credentials.ts'
import { priceSource } from './models/endpoint/price-source.ts'
import { checkSender } from './models/endpoint/sender.ts'
import { whyNoFile, whyTooLong } from './models/files/attachments.ts'
import { contextTokensOf } from './models/local/context-size.ts'
import { loadModel, type Model } from './models/wire/apis.ts'
import { SHELL } from './shell/shell.ts'
import { WORKSPACE_TOOL_NAMES } from './workspace/tools.ts'

function modelLoop(pool: ServerPool): Driver {
  const loaded = new WeakMap<Context, Model>()
  // Only a connection's last model is cached, since its children nearly always run on the same one.
  async function modelFor({ context, descriptor }: Launch): Promise<Model> {
    const last = loaded.get(context)
    if (last && last.name === descriptor.model && last.effort === descriptor.effort) return last
    const model = await loadModel(chooseModel(context, { stored: descriptor.model, effort: descriptor.effort }))
    loaded.set(context, model)
    return model
  }
  return {
    name: 'model-loop',
    inProcess: true,
    canSteer: true,
    canGrant: true,
    credentials: credentialsOf,
    verify: ({ model }, context) => checkSender(model, context),
    switchModel: ({ model }, context) => chooseModel(context, { asked: model }).name,
    whyNoFile: (file, { model }, context) => whyNoFile(file, chooseModel(context, { stored: model })),
    whyTooLong: (text, { model }, context) => whyTooLong(text, chooseModel(context, { stored: model })),
    forks: {
      vendor: ({ model }, context) => vendorOf(chooseModel(context, { stored: model })),
      intake: async ({ model }, { context }) => ({
        contextTokens: await contextTokensOf(chooseModel(context, { stored: model })),
      }),
    },
    open: async (launch, signal) => openLoop(launch, await modelFor(launch), pool, signal),
    priceSource,
    close: () => pool.close(),
  }
}

function prepare({ context, model, inheritedModel }: Delegation): Prepared {
  const { name } = chooseModel(context, { asked: model, stored: inheritedModel })
  // A bad one would otherwise show only during an outage.
  for (const fallback of context.settings.fallbackModels) chooseFallback(fallback, context)
  return { model: name }
}

export function inProcessProviders(): Provider[] {
  const shared = {
    driver: modelLoop(new ServerPool()),
    capabilities: {
      outputSchema: true,
      depthLimit: true,
      toolFilter: true,
      persona: true,
      model: true,
      effort: true,
      skills: true,
    },
    toolNames: (context: Context) => [
      ...WORKSPACE_TOOL_NAMES,
      SHELL,
      SKILL,
      REQUEST_ACCESS,
      ...new Set(serversOf(context).flatMap(({ prefix, name }) => [prefix, `mcp__${name}`])),
    ],
    knowsModel,
    handshake: async (context: Context, signal: AbortSignal) =>
      (await import('./models/endpoint/handshake.ts')).handshake(chooseModel(context, {}), signal),
    prepare,
    prepareContinuable: prepare,
  }
  return [
    { ...shared, name: 'spawn', description: 'A child on the configured model that starts with only its prompt.' },
    {
      ...shared,
      name: 'fork',
      description: "Like spawn, but it starts with its parent's conversation, or with that of fork_from.",
      inheritsParentContext: true,
    },
  ]
}
