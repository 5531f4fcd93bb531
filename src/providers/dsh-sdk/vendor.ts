import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Descriptor } from '../../runtime/contract/events.ts'
import { vendorAt } from '../../runtime/contract/vendor.ts'
import { decode } from '../../runtime/util/decode.ts'
import type { Command } from '../subprocess/program.ts'
import { DEFAULT_MODEL, DEFAULT_ROUTE, dshHome, routeOf } from './model.ts'

const USUAL_URL = 'https://api.deepseek.com'
const PATCH = 'cordis.patch.yml'

/** Certain only for its own route, and while no settings or patch of the user's names an address. */
export function vendorOf({ model = DEFAULT_MODEL }: Descriptor, { args, env }: Command): string | undefined {
  const home = dshHome(env)
  const profiles = existsSync(join(home, 'profiles')) ? readdirSync(join(home, 'profiles')) : []
  const files = ['settings.yaml', PATCH, ...profiles.map((name) => join('profiles', name, PATCH))]
  const namesAddress = files
    .map((name) => join(home, name))
    .some((file) => existsSync(file) && decode(readFileSync(file)).includes('baseURL'))
  const hasOwnPatch = args.some((arg) => arg.startsWith('--patch'))
  if (namesAddress || hasOwnPatch || routeOf(model).provider !== DEFAULT_ROUTE) return undefined
  return vendorAt(env.DEEPSEEK_BASE_URL || USUAL_URL)
}
