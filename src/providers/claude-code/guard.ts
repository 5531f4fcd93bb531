// Checks each of Claude Code's tool calls against our path policy.

import { existsSync } from 'node:fs'
import { isAbsolute, join, resolve, sep } from 'node:path'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { type Policy, policyOf, type Scope, type Verdict } from '../policy.ts'
import { matchesDomainPatternWithPort } from '../sandbox-runtime.ts'
import type { TurnGuidance } from './guidance.ts'
import type { Placeholders } from './placeholders.ts'
import type { TurnRecorder } from './recorder.ts'
import type { DenyRules } from './rules.ts'
import { deniedByRule } from './sandbox.ts'
import { isOurTool, withoutPrefix } from './tools.ts'

const hookInput = z.object({
  tool_name: z.string(),
  tool_input: z.record(z.string(), z.unknown()),
  tool_use_id: z.string(),
  /** Claude Code's current directory, which changes when its shell runs `cd`. */
  cwd: z.string(),
  transcript_path: z.string(),
})
type GuardedCall = Omit<z.infer<typeof hookInput>, 'transcript_path'> & { transcript_path?: string }

type Decision = { behavior: 'allow'; updatedInput: JsonObject } | { behavior: 'deny'; message: string }

const fileInput = z.object({ file_path: z.string() })
const searchInput = z.object({ path: z.string().nullish(), pattern: z.string() })
const fetchInput = z.object({ url: z.string() })
/** What a prompt says of its cause. */
const byRule = z.union([
  z.object({ decisionReasonType: z.literal('rule') }),
  z.object({ matchedAskRule: z.object({}) }),
])

/** A child cannot answer without these, so no rule takes them away. */
const ALWAYS_ALLOWED = ['report', 'structured_output']

interface GuardInputs {
  tools: readonly string[]
  rules: DenyRules
  guidance: TurnGuidance
  recorder: TurnRecorder
  placeholders?: Placeholders
}

/** The SDK options that send every tool call through our policy, and answer every permission prompt at once. */
export function guardOptions(scope: Scope, inputs: GuardInputs): JsonObject {
  const { tools, rules, guidance, recorder, placeholders } = inputs

  function decide(call: GuardedCall, prompt?: object): Decision {
    try {
      const { tool_name: tool } = call
      if (!isOurTool(tool) && !tools.includes(tool)) throw new Error(`${tool} is not allowed for you.`)
      const why = ALWAYS_ALLOWED.includes(withoutPrefix(tool)) ? undefined : rules.whyNoTool(tool)
      if (why !== undefined) throw new Error(why)
      if (byRule.safeParse(prompt).success) throw new Error('A rule asks for approval, which nobody can give.')
      if (tool === 'WebFetch') requireReachable(new URL(fetchInput.parse(call.tool_input).url), scope)
      // Claude Code prompts for a sandboxed command only if it looks dangerous, such as an attack on configuration.
      if (prompt && tool === 'Bash' && scope.sandbox !== 'full-access')
        throw new Error('This command needs approval, which nobody can give.')
      return { behavior: 'allow', updatedInput: { ...call.tool_input, ...permit(call, policyOf(scope), recorder) } }
    } catch (error) {
      recorder.denied(call.tool_use_id, call.tool_name, call.tool_input)
      return { behavior: 'deny', message: messageOf(error) }
    }
  }

  async function beforeCall(input: unknown): Promise<JsonObject> {
    const call = hookInput.parse(input)
    const decision = decide(call)
    if (decision.behavior === 'allow' && call.tool_name === 'Bash') await placeholders?.hold(call.tool_use_id)
    const detail =
      decision.behavior === 'allow'
        ? { updatedInput: decision.updatedInput }
        : { permissionDecisionReason: decision.message }
    return { hookSpecificOutput: { hookEventName: 'PreToolUse', permissionDecision: decision.behavior, ...detail } }
  }

  async function afterFileCall(input: unknown): Promise<JsonObject> {
    const additionalContext = await guidance.forFile(fileInput.parse(hookInput.parse(input).tool_input).file_path)
    return additionalContext ? { hookSpecificOutput: { hookEventName: 'PostToolUse', additionalContext } } : {}
  }

  return {
    // Claude Code does not let the root user bypass permissions, so full access uses this mode too, and allows
    // everything.
    permissionMode: 'default',
    hooks: {
      // A read in the working directory never prompts, so only this hook sees every call.
      PreToolUse: [{ hooks: [beforeCall], onFailure: 'block' }],
      PostToolUse: [{ matcher: 'Read|Write|Edit', hooks: [afterFileCall] }],
    },
    canUseTool: async (tool_name: string, tool_input: JsonObject, prompt: { toolUseID: string }) =>
      decide({ tool_name, tool_input, tool_use_id: prompt.toolUseID, cwd: scope.cwd }, prompt),
  }
}

/**
 * Throws an error for the model if the call is refused. Otherwise returns the arguments to replace, so that Claude Code
 * acts on the real path that was checked.
 */
function permit(call: GuardedCall, policy: Policy, recorder: TurnRecorder): JsonObject {
  const { tool_name: tool, tool_input: input, cwd } = call
  const absolute = (path: string): string => (isAbsolute(path) || /^~([\\/]|$)/.test(path) ? path : cwd + sep + path)

  if (tool === 'Write' || tool === 'Edit') {
    const file_path = requireAllowed('write', policy.write(absolute(fileInput.parse(input).file_path)))
    recorder.expectWrite(call.tool_use_id, file_path)
    return { file_path }
  }
  if (tool === 'Read') return { file_path: requireReadable(absolute(fileInput.parse(input).file_path), call, policy) }
  if (tool !== 'Glob' && tool !== 'Grep') return {}

  const { path, pattern } = searchInput.parse(input)
  const root = requireSearchable(absolute(path || '.'), call, policy)
  // A glob that starts with folders searches there, and not in `path`.
  const start = tool === 'Glob' ? /^[^*?[{]*[\\/]/.exec(pattern)?.[0] : undefined
  if (start !== undefined) requireSearchable(start.startsWith('~') ? start : resolve(root, start), call, policy)
  return { path: root }
}

/** WebFetch runs outside the sandbox. It always uses HTTPS, and follows no redirect to another site. */
function requireReachable({ hostname, port }: URL, { sandbox, context }: Scope): void {
  const isListed = (domain: string): boolean => matchesDomainPatternWithPort(hostname, Number(port || 443), domain)
  if (sandbox === 'full-access' || context.settings.allowedDomains.some(isListed)) return
  throw new Error(
    `You may not reach ${hostname}. The user can add a host to allowedDomains in ${context.settingsFile}.`,
  )
}

function requireAllowed(access: 'read' | 'write', { path, why }: Verdict): string {
  if (why === undefined) return path
  throw new Error(`You may not ${access} ${path}: ${why}`)
}

function requireReadable(asked: string, { transcript_path }: GuardedCall, policy: Policy): string {
  const verdict = policy.read(asked)
  // Claude Code saves a long tool result to a file and tells its model to read that, so those files are readable.
  const results = transcript_path && policy.read(join(transcript_path.replace(/\.jsonl$/, ''), 'tool-results')).path
  return results && isWithin(results, verdict.path) ? verdict.path : requireAllowed('read', verdict)
}

function requireSearchable(asked: string, call: GuardedCall, policy: Policy): string {
  const root = requireReadable(asked, call, policy)
  const skipped = deniedByRule(policy)
  const secret = policy.unreadable.find((path) => isWithin(root, path) && !skipped.includes(path) && existsSync(path))
  if (secret === undefined) return root
  throw new Error(`You may not search ${root}: it holds ${secret}, which you may not read. Search a folder below it.`)
}
