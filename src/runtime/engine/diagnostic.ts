import { endpointKeyNames, isSecretValue, URL_LOGIN } from '../contract/secrets.ts'
import type { Context } from '../contract/settings.ts'

const MAX_BYTES = 4096
const REDACTED = '[secret]'

function withoutPrefix(values: Record<string, string>, prefix: RegExp): [name: string, value: string][] {
  return Object.entries(values).map(([name, value]) => [name, value.trim().replace(prefix, '')])
}

/** Longest first, since one may contain another. */
function secretsOf({ env, settings }: Context): string[] {
  const keyNames = endpointKeyNames(settings)
  const servers = Object.values(settings.mcpServers)
  const configured = [...Object.values(settings.providers), ...servers].map((each) => each.env ?? {})
  // A server may echo the token of "Bearer token" without its scheme.
  const variables = [env, ...configured].flatMap((each) => withoutPrefix(each, /^(Bearer|Basic|Token) +/i))
  const headers = servers.flatMap((server) => withoutPrefix(server.headers ?? {}, /^.* /))
  return [...variables, ...headers]
    .flatMap(([name, value]) => (isSecretValue(name, value, keyNames) ? [value] : []))
    .sort((a, b) => b.length - a.length)
}

/** APIs and programs echo keys in their errors, and a diagnostic goes to the log and to a model. */
export function safeDiagnostic(text: string, context: Context): string {
  // Splitting keeps a password such as "secret" from being found again in the marker.
  const redacted = secretsOf(context)
    .reduce((parts, secret) => parts.flatMap((part) => part.split(secret)), [text])
    .join(REDACTED)
    .replace(new RegExp(URL_LOGIN, 'g'), REDACTED)
  const { read } = new TextEncoder().encodeInto(redacted, new Uint8Array(MAX_BYTES))
  return redacted.slice(0, read)
}
