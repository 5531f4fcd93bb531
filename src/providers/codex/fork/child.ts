// What is decided of a fork onto Codex before it starts: who will be sent its history, and in which form.

import type { Intake, Lookup } from '../../../runtime/contract/conversation.ts'
import type { Descriptor, JsonObject } from '../../../runtime/contract/events.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { realFolder } from '../../../runtime/util/paths.ts'
import type { AppServerPool } from '../app-server.ts'
import { entryOf } from '../models.ts'
import { askCodex } from '../user-config.ts'
import { native } from './native.ts'
import { vendorOf } from './vendor.ts'

/** The smallest context in Codex's catalog, whose sizes its protocol does not tell. */
const CATALOG_CONTEXT_TOKENS = 272_000
/** Low, so that a history which passes leaves room to work. */
const CHARS_PER_TOKEN = 3

export function vendorOfChild(
  pool: AppServerPool,
  descriptor: Descriptor,
  context: Context,
): Promise<string | undefined> {
  return askCodex(pool, descriptor, context, (_, { provider, model, endpoints }) =>
    vendorOf(provider, descriptor.model ?? model, [endpoints]),
  )
}

export function intakeOf(
  pool: AppServerPool,
  descriptor: Descriptor,
  offer: Lookup & { native?: JsonObject },
): Promise<Intake> {
  return askCodex(pool, descriptor, offer.context, async (server, config) => {
    const model = descriptor.model ?? config.model
    const entry = await entryOf(server, model)
    const contextTokens = config.contextTokens ?? (entry && CATALOG_CONTEXT_TOKENS)
    const source = native.safeParse(offer.native).data
    if (!source) return { contextTokens }
    // No other account or endpoint could decrypt its items.
    const isSameAccount = realFolder(source.home) === realFolder(server.home) && source.provider === config.provider
    const fits =
      source.model === (model ?? entry?.model) ||
      source.chars <= (contextTokens ?? CATALOG_CONTEXT_TOKENS) * CHARS_PER_TOKEN
    return { isNative: isSameAccount && fits, contextTokens }
  })
}
