// Chooses the model and the effort. The SDK runtime of DeepSeek Harness does not look at the user's default for either.

import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'yaml'
import * as z from 'zod'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { Descriptor } from '../../runtime/contract/events.ts'
import { decode } from '../../runtime/util/decode.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { NEAREST_LEVELS } from '../subprocess/effort.ts'
import type { Command } from '../subprocess/program.ts'

export const DEFAULT_MODEL = 'deepseek-v4-flash'
export const DEFAULT_ROUTE = 'deepseek-official'
const SECTION = 'agent-default-model'

export const route = z.object({ provider: z.string(), model: z.string(), reasoningEffort: z.string().optional() })
type Route = z.infer<typeof route>
const settings = z.object({ [SECTION]: route.partial() })
const patchRow = z.object({ id: z.literal(SECTION), config: route })

export function dshHome(env: Command['env']): string {
  return env.DSH_HOME || join(homeOf(env), '.dsh')
}

/** `model`, or `route/model` for another of its model providers. */
export function nameOf({ provider, model }: Route): string {
  return provider === DEFAULT_ROUTE && !model.includes('/') ? model : `${provider}/${model}`
}

export function routeOf(name: string): Route {
  const [, provider = DEFAULT_ROUTE, model = name] = /^([^/]+)\/(.*)$/s.exec(name) ?? []
  return { provider, model }
}

function readYaml(file: string): unknown {
  try {
    return existsSync(file) ? parse(decode(readFileSync(file)), { logLevel: 'error' }) : undefined
  } catch (error) {
    throw new Refusal('BAD_CONFIG', `Mend ${file}, which cannot be read: ${messageOf(error)}`)
  }
}

/** What the user chose in its settings, laid over what their patch file sets. */
export function usersDefault(env: Command['env']): { model: string; level?: string } {
  const home = dshHome(env)
  const rows = [readYaml(join(home, 'cordis.patch.yml'))].flat()
  const chosen = {
    ...routeOf(DEFAULT_MODEL),
    ...rows.flatMap((row) => patchRow.safeParse(row).data ?? []).at(-1)?.config,
    ...settings.safeParse(readYaml(join(home, 'settings.yaml'))).data?.[SECTION],
  }
  return { model: nameOf(chosen), level: chosen.reasoningEffort }
}

/** The user's own effort goes with their own model. */
export function levelsFor({ model, effort }: Descriptor, env: Command['env']): string[] | undefined {
  if (effort !== undefined) return NEAREST_LEVELS[effort]
  const usual = usersDefault(env)
  return usual.model === model && usual.level !== undefined ? [usual.level] : undefined
}
