import type { HostName } from '../../../runtime/contract/config-files.ts'
import { claudeCodeHook } from './claude-code.ts'
import { codexHook } from './codex.ts'
import { geminiHook } from './gemini.ts'
import type { Hook, HookTarget } from './hook.ts'
import { opencodeHook } from './opencode.ts'

/** The hosts that can be woken. */
export const HOOKS: Partial<Record<HostName, (target: HookTarget) => Hook>> = {
  'claude-code': claudeCodeHook,
  codex: codexHook,
  gemini: geminiHook,
  opencode: opencodeHook,
}
