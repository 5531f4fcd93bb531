// Names whoever is sent a conversation. That is told by the address alone: any server can speak a vendor's API.

import { settingsPlace } from './extension-form.ts'
import type { Context } from './settings.ts'

/** Each has an API of its own and a sign-in of its own, which count as one. */
export const VENDORS = { anthropic: 'Anthropic', openai: 'OpenAI', google: 'Google' } as const

const OWN_HOSTS = new Map<string, string>([
  ['api.anthropic.com', VENDORS.anthropic],
  ['api.openai.com', VENDORS.openai],
  ['chatgpt.com', VENDORS.openai],
  ['generativelanguage.googleapis.com', VENDORS.google],
  ['cloudcode-pa.googleapis.com', VENDORS.google],
])

/** These pass a request on to the maker whose name begins the model's. */
const ROUTERS = new Set(['openrouter.ai', 'ai-gateway.vercel.sh'])

const LOOPBACK = new Set(['localhost', '127.0.0.1', '[::1]'])

/**
 * The vendor behind a base URL: one of `VENDORS` at its own address, and otherwise the host and port. Undefined for
 * what is no URL. A cloud with no URL in the settings goes by its usual one, such as that of Bedrock in its region.
 */
export function vendorAt(baseUrl: string, model?: string): string | undefined {
  if (!URL.canParse(baseUrl)) return undefined
  const { host, hostname, port } = new URL(baseUrl)
  if (ROUTERS.has(host)) return model?.includes('/') ? `${model.split('/')[0]} through ${host}` : undefined
  if (LOOPBACK.has(hostname)) return port ? `localhost:${port}` : 'localhost'
  return OWN_HOSTS.get(host) ?? (host || undefined)
}

/** Why a host's conversation, which those in `heldBy` have, may not go to `vendor`. */
export function whyNotSent(
  heldBy: readonly string[],
  vendor: string | undefined,
  context: Context,
): string | undefined {
  if (context.settings.forkHost === 'any' || (vendor !== undefined && heldBy.includes(vendor))) return undefined
  const rule = "The host's conversation may go only to the vendor that already has it"
  if (heldBy.length === 0) return `${rule}, and the host's settings do not show for certain which that is.`
  const other = vendor ? `this model is at ${vendor}` : 'it is not certain where this agent would send it'
  return `${rule} (${heldBy.join(', ')}), and ${other}.`
}

export function howToWiden(context: Context): string {
  return `The user can set "forkHost": "any" in ${settingsPlace(context)}.`
}
