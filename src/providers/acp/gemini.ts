// The ACP dialect of Gemini CLI.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { type Dialect, TOOL_SERVER_NAME } from './dialect.ts'
import { chatReader } from './gemini-chat.ts'
import { geminiHome } from './gemini-file.ts'
import { GEMINI_AGENT, geminiFork, readGeminiChild } from './gemini-fork.ts'
import { policyFor } from './gemini-policy.ts'
import { geminiVendor, mayLoadVendor } from './gemini-vendor.ts'
import { configFolders, fileMatches } from './repository.ts'

const TRUST_VARIABLE = 'GEMINI_CLI_TRUST_WORKSPACE'
/** What Gemini CLI itself takes each Gemini model to have. */
const CONTEXT_TOKENS = 1_048_576
const UNATTENDED_ENV = {
  GEMINI_CLI_NO_RELAUNCH: 'true',
  NO_BROWSER: 'true',
  // In a pseudo-terminal, the end of a command's output is often lost, and a command that reads its input stalls.
  GEMINI_PTY_INFO: 'child_process',
}

/** The entries of `.gemini` from which Gemini takes commands, servers or rights in a folder that it trusts. */
const CONFIGURATION_NAMES = ['settings.json', 'policies', 'agents']
/**
 * Matches a line of a `.env` file that would change how Gemini, or a program that it runs, behaves. Any white space may
 * come first, including a BOM.
 */
const RISKY_VARIABLE =
  /^[^\S\r\n\u2028\u2029]*(export\s+)?(GEMINI_(?!API_KEY)|GOOGLE_(GEMINI|VERTEX|GENAI|APPLICATION)|CODE_ASSIST|SANDBOX|BUILD_SANDBOX|SEATBELT|OTEL_|OTLP_|NODE_(?!ENV)|LD_|DYLD_|GIT_|BASH|SHELL|ENV\b|PAGER|\w*_PROXY)/im

/** The first of the repository's configuration files that would take effect if Gemini trusted `cwd`. */
function repositoryConfiguration(cwd: string, env: Record<string, string>): string | undefined {
  for (const folder of configFolders(cwd, env)) {
    const names = folder === cwd ? [...CONFIGURATION_NAMES, '.env'] : ['.env']
    const found = names.map((name) => join(folder, '.gemini', name)).find((path) => existsSync(path))
    if (found) return found
    if (fileMatches(join(folder, '.env'), (text) => RISKY_VARIABLE.test(text))) return join(folder, '.env')
  }
  return undefined
}

export const gemini: Dialect = {
  agent: GEMINI_AGENT,
  // 0.40 asks before it calls one of our tools, and does not say which it is.
  minVersion: '0.44.0',
  resumesFrom: '0.62.0',
  testedVersion: '0.72.0',
  login: 'run "gemini" and sign in',
  configuresModel: true,
  takesPdf: true,
  reportsEachResponseFrom: '0.72.0',
  maxTokensIsContext: true,
  forgetsCancelled: true,
  forgetsFailed: true,
  // Its timeout is 600 s, and ACP has no way to set another.
  maxCallSeconds: 570,
  ownRefusal: /^Path not in workspace|denied by policy/,
  handshakeEnv: () => ({ ...UNATTENDED_ENV, [TRUST_VARIABLE]: 'false' }),
  destination: ({ env, cwd, model }) => ({
    vendor: mayLoadVendor(env, cwd) ? undefined : geminiVendor(env, cwd),
    contextTokens: model?.startsWith('gemma') ? undefined : CONTEXT_TOKENS,
  }),
  readChild: readGeminiChild,
  configure({ child: { descriptor, sandbox, context }, env, providerEnv, write }) {
    // Folder trust turns on both hooks and MCP servers, including ours. Only a settings file owned by root could
    // separate the two.
    const found = repositoryConfiguration(descriptor.cwd, env)
    const trust = providerEnv[TRUST_VARIABLE] ?? String(found === undefined)
    const cause = providerEnv[TRUST_VARIABLE] === undefined ? `so that ${found} is not obeyed` : 'as its settings say'
    const home = geminiHome(env)
    return {
      args: [
        '--approval-mode=default',
        '--extensions=none',
        `--allowed-mcp-server-names=${TOOL_SERVER_NAME}`,
        `--admin-policy=${write('policy.toml', policyFor(sandbox, home))}`,
        ...(descriptor.model === undefined ? [] : [`--model=${descriptor.model}`]),
      ],
      env: { ...UNATTENDED_ENV, [TRUST_VARIABLE]: trust },
      skipsProjectInstructions: trust !== 'true',
      readResponses: chatReader(home),
      fork: geminiFork(home),
      ...(trust !== 'true' && {
        noToolsNote: `Gemini ran with its folder untrusted, ${cause}. It then connects to no MCP server, so it could not report or delegate. To trust the folder, hooks included, set ${TRUST_VARIABLE} to "true" in providers.${descriptor.provider}.env in ${context.settingsFile}.`,
      }),
    }
  },
}
