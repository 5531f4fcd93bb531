import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { stringify } from 'smol-toml'
import type { Sandbox } from '../../runtime/contract/settings.ts'
import { type Dialect, SERVER } from './dialect.ts'
import { foldersAround, holds } from './repository.ts'

const TRUST = 'GEMINI_CLI_TRUST_WORKSPACE'
const QUIET = { GEMINI_CLI_NO_RELAUNCH: 'true', NO_BROWSER: 'true' }

/** What Gemini would take commands, servers or rights from in a folder that it trusts. */
const OWN_CONFIGURATION = ['settings.json', 'policies', 'agents']
/** A line of a `.env` file that would steer Gemini itself, or the programs that it runs. Any blank may lead it, a BOM too. */
const STEERING =
  /^[^\S\r\n\u2028\u2029]*(export\s+)?(GEMINI_(?!API_KEY)|GOOGLE_(GEMINI|VERTEX|GENAI|APPLICATION)|CODE_ASSIST|SANDBOX|BUILD_SANDBOX|SEATBELT|OTEL_|OTLP_|NODE_(?!ENV)|LD_|DYLD_|GIT_|BASH|SHELL|ENV\b|PAGER|\w*_PROXY)/im

/** These are put to us even where the user once chose "always allow". Its other tools keep the user's rules. */
const ASKED: Record<Sandbox, string[]> = {
  'read-only': ['write_file', 'replace', 'web_fetch', 'run_shell_command'],
  'workspace-write': ['write_file', 'replace', 'web_fetch'],
  'full-access': [],
}

/** The first file, not being the user's own, that trusting `cwd` would put in force. */
function repositoryConfiguration(cwd: string, env: Record<string, string>): string | undefined {
  for (const folder of foldersAround(cwd, env)) {
    const names = folder === cwd ? [...OWN_CONFIGURATION, '.env'] : ['.env']
    const found = names.map((name) => join(folder, '.gemini', name)).find((path) => existsSync(path))
    if (found) return found
    if (holds(join(folder, '.env'), (text) => STEERING.test(text))) return join(folder, '.env')
  }
  return undefined
}

function policyFor(sandbox: Sandbox): string {
  const rules = [
    { toolName: ['invoke_agent', 'enter_plan_mode', 'ask_user'], decision: 'deny', priority: 999 },
    { toolName: ASKED[sandbox], decision: 'ask_user', priority: 900 },
  ]
  return stringify({ rule: rules.filter(({ toolName }) => toolName.length > 0) })
}

export const gemini: Dialect = {
  agent: 'gemini-cli',
  least: '0.72.0',
  login: 'run "gemini" and sign in',
  tunesModel: true,
  marksReplies: true,
  maxTokensIsContext: true,
  ownRefusal: /^Path not in workspace|denied by policy/,
  handshakeEnv: () => ({ ...QUIET, [TRUST]: 'false' }),
  tune({ launch: { descriptor, sandbox, context }, env, given, write }) {
    // Trust is one switch for hooks and for MCP servers, ours too. Only a file owned by root could part them.
    const found = repositoryConfiguration(descriptor.cwd, env)
    const trust = given[TRUST] ?? String(found === undefined)
    const cause = given[TRUST] === undefined ? `so that ${found} is not obeyed` : 'as its settings say'
    return {
      args: [
        '--approval-mode=default',
        '--extensions=none',
        `--allowed-mcp-server-names=${SERVER}`,
        `--admin-policy=${write('policy.toml', policyFor(sandbox))}`,
        ...(descriptor.model === undefined ? [] : [`--model=${descriptor.model}`]),
      ],
      env: { ...QUIET, [TRUST]: trust },
      ...(trust !== 'true' && {
        withoutTools: `Gemini ran with its folder untrusted, ${cause}. It then connects to no MCP server, so it could not report or delegate. To trust the folder, hooks included, set ${TRUST} to "true" in providers.${descriptor.provider}.env in ${context.settingsFile}.`,
      }),
    }
  },
}
