import { isSecretName } from '../contract/secrets.ts'
import type { Context } from '../contract/settings.ts'

const MAX_BYTES = 4096
/** Shorter values are flags rather than keys, and hiding them would garble ordinary words. */
const SHORTEST_SECRET = 5

function secretsOf({ env, settings }: Context): string[] {
  const keyNames = Object.values(settings.endpoints).map(({ apiKeyEnv }) => apiKeyEnv)
  const given = [...Object.values(settings.providers), ...Object.values(settings.mcpServers)].map(
    (each) => each.env ?? {},
  )
  const values = [env, ...given]
    .flatMap((each) => Object.entries(each))
    .flatMap(([name, value]) => (isSecretName(name) || keyNames.includes(name) ? [value.trim()] : []))
  // A server may echo the token of "Bearer token" alone.
  const tokens = Object.values(settings.mcpServers)
    .flatMap(({ headers = {} }) => Object.entries(headers))
    .flatMap(([name, value]) =>
      isSecretName(name) || /^authorization$/i.test(name) ? value.trim().split(' ').slice(-1) : [],
    )
  return [...values, ...tokens].filter((value) => value.length >= SHORTEST_SECRET).sort((a, b) => b.length - a.length)
}

/** APIs and programs echo keys in their errors, and a diagnostic goes to the log and to a model. */
export function safeDiagnostic(text: string, context: Context): string {
  const hidden = secretsOf(context)
    .reduce((rest, secret) => rest.replaceAll(secret, '[secret]'), text)
    .replace(/(?<=:\/\/)[^\s/@:]{0,200}:[^\s/@]{1,200}(?=@)/g, '[secret]')
  const { read } = new TextEncoder().encodeInto(hidden, new Uint8Array(MAX_BYTES))
  return hidden.slice(0, read)
}
