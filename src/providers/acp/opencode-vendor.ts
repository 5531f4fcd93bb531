import { vendorAt, VENDORS } from '../../runtime/contract/vendor.ts'

/** Providers for which opencode leaves the address to their library, which may take it from a variable. */
const LIBRARIES = new Map<string, { vendor: string; variable?: string }>([
  ['anthropic', { vendor: VENDORS.anthropic, variable: 'ANTHROPIC_BASE_URL' }],
  ['openai', { vendor: VENDORS.openai, variable: 'OPENAI_BASE_URL' }],
  ['google', { vendor: VENDORS.google }],
])

/** `model` is `provider/id`. `baseUrl` is what opencode has for it, and empty if it has none. */
export function opencodeVendor(model: string, baseUrl: string, env: Record<string, string>): string | undefined {
  const [provider = '', ...id] = model.split('/')
  const library = LIBRARIES.get(provider)
  const url = baseUrl || (library?.variable && env[library.variable])
  if (url) return vendorAt(url, id.join('/'))
  return library?.vendor ?? `the provider "${provider}" of opencode`
}
