import { OPENCODE_URL_VARIABLES } from '../../runtime/contract/origin-names.ts'
import { vendorAt, VENDORS } from '../../runtime/contract/vendor.ts'

/** Providers for which opencode leaves the address to their library. */
const LIBRARIES = new Map<string, string>(Object.entries(VENDORS))

/** `model` is `provider/id`. `baseUrl` is what opencode has for it, and empty if it has none. */
export function opencodeVendor(model: string, baseUrl: string, env: Record<string, string> = {}): string | undefined {
  const [provider = '', ...id] = model.split('/')
  const variable = OPENCODE_URL_VARIABLES[provider]
  const url = baseUrl || (variable && env[variable])
  if (url) return vendorAt(url, id.join('/'))
  return LIBRARIES.get(provider) ?? `the provider "${provider}" of opencode`
}
