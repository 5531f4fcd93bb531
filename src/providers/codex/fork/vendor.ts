// Tells from Codex's configuration who is sent a thread. A thread names only the id of its model's provider.

import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { VENDORS, vendorAt } from '../../../runtime/contract/vendor.ts'
import { unlessShortage } from '../../../runtime/util/shortage.ts'

export const DEFAULT_PROVIDER = 'openai'

/** Where Codex looks for the servers that it knows by name. */
const LOCAL_SERVERS = new Map([
  ['ollama', 'http://localhost:11434'],
  ['lmstudio', 'http://localhost:1234'],
])

const provider = z.object({
  base_url: z.string().nullish(),
  aws: z.object({ region: z.string().nullish() }).nullish(),
})
export const endpoints = z.object({
  model_provider: z.string().nullish(),
  openai_base_url: z.string().nullish(),
  model_providers: z.record(z.string(), provider).nullish(),
})
export type Endpoints = z.infer<typeof endpoints>

/** Later layers win. Undefined if none of them knows the provider's address. */
export function vendorOf(id: string, model: string | undefined, layers: Endpoints[]): string | undefined {
  const url = layers.map((layer) => urlIn(layer, id)).findLast(Boolean) ?? LOCAL_SERVERS.get(id)
  if (url) return vendorAt(url, model)
  return id === DEFAULT_PROVIDER ? VENDORS.openai : undefined
}

function urlIn({ openai_base_url, model_providers }: Endpoints, id: string): string | null | undefined {
  if (id === DEFAULT_PROVIDER) return openai_base_url
  const { base_url, aws } = model_providers?.[id] ?? {}
  return base_url ?? (aws?.region && `https://bedrock-mantle.${aws.region}.api.aws`)
}

/** Later ones win. The first and the last are an administrator's. */
function configFiles(home: string): string[] {
  const isWindows = process.platform === 'win32'
  const system = isWindows ? join(process.env.ProgramData ?? 'C:\\ProgramData', 'OpenAI', 'Codex') : '/etc/codex'
  return [
    join(system, 'config.toml'),
    join(home, 'config.toml'),
    join(isWindows ? home : system, 'managed_config.toml'),
  ]
}

/** We cannot tell with which profile the host was started, so all that know the provider must agree. */
export async function vendorOfHost(home: string, id: string, model: string | undefined): Promise<string | undefined> {
  try {
    const names = (await readdir(home)).filter((name) => name.endsWith('.config.toml'))
    const paths = [...configFiles(home), ...names.map((name) => join(home, name))]
    const [system = {}, user = {}, managed = {}, ...profiles] = await Promise.all(paths.map(readEndpoints))
    const found = [{}, ...profiles].flatMap((profile) => vendorOf(id, model, [system, user, profile, managed]) ?? [])
    return new Set(found).size === 1 ? found[0] : undefined
  } catch (error) {
    return unlessShortage(undefined)(error)
  }
}

async function readEndpoints(path: string): Promise<Endpoints> {
  const { parse } = await import('smol-toml')
  const text = await readFile(path, 'utf8').catch((error) => (errnoOf(error) === 'ENOENT' ? '' : Promise.reject(error)))
  return endpoints.parse(parse(text))
}
