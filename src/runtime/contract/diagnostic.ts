import {
  endpointKeyNames,
  secretsInEndpointHeaders,
  secretsInHeaders,
  secretsInVariables,
  URL_LOGIN,
} from './secrets.ts'
import type { Context } from './settings.ts'

const MAX_BYTES = 4096
const REDACTED = '[secret]'

/** Each watched agent asks several times a second. A context is replaced, never changed. */
const known = new WeakMap<Context, string[]>()

function secretsOf({ env, settings }: Context): string[] {
  const keyNames = endpointKeyNames(settings)
  const servers = Object.values(settings.mcpServers)
  const configured = [...Object.values(settings.providers), ...servers].map((each) => each.env ?? {})
  return [
    ...[env, ...configured].flatMap((variables) => secretsInVariables(variables, keyNames)),
    ...servers.flatMap(({ headers = {} }) => secretsInHeaders(headers)),
    ...Object.values(settings.endpoints).flatMap(({ headers = {} }) => secretsInEndpointHeaders(headers)),
  ]
}

/**
 * The longest goes first, since one may contain another. Splitting keeps a password such as "secret" from being found
 * again in the marker.
 */
export function redact(text: string, secrets: readonly string[]): string {
  return secrets
    .toSorted((a, b) => b.length - a.length)
    .reduce((parts, secret) => parts.flatMap((part) => part.split(secret)), [text])
    .join(REDACTED)
}

/** APIs and programs echo keys in their errors, and those go to the log and to a model. */
export function withoutSecrets(text: string, context: Context): string {
  const secrets = known.get(context) ?? secretsOf(context)
  known.set(context, secrets)
  return redact(text, secrets).replace(new RegExp(URL_LOGIN, 'g'), REDACTED)
}

export function safeDiagnostic(text: string, context: Context): string {
  const redacted = withoutSecrets(text, context)
  const { read } = new TextEncoder().encodeInto(redacted, new Uint8Array(MAX_BYTES))
  return redacted.slice(0, read)
}
