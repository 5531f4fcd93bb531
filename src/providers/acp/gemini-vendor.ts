// Works out where Gemini CLI sends its requests, which follows from the kind of login and a variable for each kind.

import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'jsonc-parser'
import * as z from 'zod'
import { GEMINI_URL_VARIABLES } from '../../runtime/contract/origin-names.ts'
import { vendorAt, VENDORS } from '../../runtime/contract/vendor.ts'
import { decode } from '../../runtime/util/decode.ts'
import { geminiHome } from './gemini-file.ts'
import { configFolders, fileMatches } from './repository.ts'

type Env = Record<string, string>

const [KEY_URL, VERTEX_URL, SIGN_IN_URL] = GEMINI_URL_VARIABLES
const USES_SIGN_IN = 'GOOGLE_GENAI_USE_GCA'
const USES_VERTEX = 'GOOGLE_GENAI_USE_VERTEXAI'

const settings = z.object({ security: z.object({ auth: z.object({ selectedType: z.string() }) }) })

function systemSettings(env: Env): string {
  if (env.GEMINI_CLI_SYSTEM_SETTINGS_PATH) return env.GEMINI_CLI_SYSTEM_SETTINGS_PATH
  if (process.platform === 'darwin') return '/Library/Application Support/GeminiCli/settings.json'
  return process.platform === 'win32' ? 'C:\\ProgramData\\gemini-cli\\settings.json' : '/etc/gemini-cli/settings.json'
}

function loginsOf(env: Env, cwd: string): string[] {
  const chosen = [systemSettings(env), join(geminiHome(env), 'settings.json'), join(cwd, '.gemini', 'settings.json')]
    .filter((file) => existsSync(file))
    .flatMap((file) => settings.safeParse(parse(decode(readFileSync(file)))).data?.security.auth.selectedType ?? [])
  if (chosen.length > 0) return chosen
  if (env[USES_SIGN_IN] === 'true') return ['oauth-personal']
  return [env[USES_VERTEX] === 'true' ? 'vertex-ai' : 'gemini-api-key']
}

function vendorOf(login: string, env: Env): string | undefined {
  const at = (variable: string, usual: string | undefined): string | undefined =>
    env[variable] ? vendorAt(env[variable]) : usual
  const region = env.GOOGLE_CLOUD_LOCATION
  const vertex = `https://${region && region !== 'global' ? `${region}-` : ''}aiplatform.googleapis.com`
  if (login === 'vertex-ai') return at(VERTEX_URL, vendorAt(vertex))
  if (login === 'gemini-api-key' || login === 'gateway') return at(KEY_URL, VENDORS.google)
  if (login === 'oauth-personal' || login === 'compute-default-credentials') return at(SIGN_IN_URL, VENDORS.google)
  return undefined
}

/** For a process whose variables are `env`. Undefined where its settings files disagree. */
export function geminiVendor(env: Env, cwd: string): string | undefined {
  const vendors = new Set(loginsOf(env, cwd).map((login) => vendorOf(login, env)))
  return vendors.size === 1 ? [...vendors][0] : undefined
}

/** Whether a `.env` file that it may load when it starts would choose another vendor than `env` does. */
export function mayLoadVendor(env: Env, cwd: string): boolean {
  const unset = [...GEMINI_URL_VARIABLES, USES_SIGN_IN, USES_VERTEX].filter((name) => !env[name])
  const assignment = new RegExp(`^[^#\\n]*\\b(${unset.join('|')})\\b`, 'm')
  return [...configFolders(cwd, env), join(geminiHome(env), '..')]
    .flatMap((folder) => [join(folder, '.env'), join(folder, '.gemini', '.env')])
    .some((file) => unset.length > 0 && fileMatches(file, (text) => assignment.test(text)))
}
