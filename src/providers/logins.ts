// Guesses from files whether a program is logged in. Asking it would cost each start a process.

import { existsSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { claudeSettingsFile, HOST_FILES } from '../runtime/contract/config-files.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { orElse } from '../runtime/util/shortage.ts'
import { CLAUDE } from './claude-code/product.ts'
import { codexHome } from './codex/product.ts'

/** Errs towards true. On macOS the token is in the keychain, and only `.claude.json` shows the account. */
function mayClaudeHaveLogin({ env, settings }: Context): boolean {
  // The Claude Code that started this server may have a login from managed settings.
  if ('claude-code' in settings.providers || env.CLAUDECODE) return true
  const isForLogin = (name: string): unknown =>
    CLAUDE.loginVariables?.includes(name) || CLAUDE.accountVariables?.test(name)
  if (Object.keys(env).some(isForLogin)) return true
  const userFile = claudeSettingsFile(env)
  const traces: [string, RegExp][] = [
    [join(dirname(userFile), '.credentials.json'), /"claudeAiOauth"/],
    [userFile, /"(apiKeyHelper|ANTHROPIC_\w+|CLAUDE_CODE_(OAUTH|USE)_\w+)"/],
    [HOST_FILES['claude-code'].main(env), /"(oauthAccount|primaryApiKey)"/],
  ]
  return traces.some(([file, trace]) => orElse(false, () => trace.test(readFileSync(file, 'utf8'))))
}

export function hasOnlyCodexLogin(context: Context): boolean {
  return existsSync(join(codexHome(context.env), 'auth.json')) && !mayClaudeHaveLogin(context)
}
