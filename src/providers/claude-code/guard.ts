// Checks each of Claude Code's tool calls against our path policy.

import { existsSync } from 'node:fs'
import { isAbsolute, join, resolve, sep } from 'node:path'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { MAX_TIMER_MS } from '../../runtime/util/in-time.ts'
import { withDriveLetter } from '../../runtime/util/path-spellings.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { howToReach, mayReach } from '../domains.ts'
import { type Policy, policyOf, type Scope, type Verdict } from '../policy.ts'
import { accessToWrite } from '../subprocess/pass-up.ts'
import type { TurnAccess } from './access.ts'
import type { Confinement } from './confinement.ts'
import type { TurnGuidance } from './guidance.ts'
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
const hostInput = z.object({ host: z.string() })
/** What a prompt says of its cause. */
const byRule = z.union([
  z.object({ decisionReasonType: z.literal('rule') }),
  z.object({ matchedAskRule: z.object({}) }),
])

/** A child cannot answer without these, so no rule takes them away. */
const ALWAYS_ALLOWED = ['report', 'structured_output']

/** The name under which its sandbox asks about a host that a command tries to reach. */
const NETWORK_PROMPT = 'SandboxNetworkAccess'

/** A hook may wait for a person. */
const HOOK_SECONDS = Math.floor(MAX_TIMER_MS / 1000)

interface GuardInputs {
  tools: readonly string[]
  rules: DenyRules
  guidance: TurnGuidance
  recorder: TurnRecorder
  access: TurnAccess
  confinement: Confinement
  beforeRequest: () => Promise<void>
}

/** The SDK options that send every tool call through our policy, and answer every permission prompt or pass it up. */
export function guardOptions(inputs: GuardInputs): JsonObject {
  const { tools, rules, guidance, recorder, access, confinement, beforeRequest } = inputs
  let lastCommand = ''

  async function decide(call: GuardedCall, prompt?: object): Promise<Decision> {
    try {
      const { tool_name: tool } = call
      if (!isOurTool(tool) && !tools.includes(tool)) throw new Error(`${tool} is not allowed for you.`)
      const why = ALWAYS_ALLOWED.includes(withoutPrefix(tool)) ? undefined : rules.whyNoTool(tool)
      if (why !== undefined) throw new Error(why)
      if (byRule.safeParse(prompt).success) throw new Error('A rule asks for approval, which nobody can give.')
      // Claude Code prompts for a sandboxed command only if it looks dangerous, such as an attack on configuration.
      if (prompt && tool === 'Bash' && access.scope().sandbox !== 'full-access')
        throw new Error('This command needs approval, which nobody can give.')
      await askForWhatItLacks(call, access)
      if (!isOurTool(tool)) await confinement.follow()
      return { behavior: 'allow', updatedInput: { ...call.tool_input, ...permit(call, access.scope(), recorder) } }
    } catch (error) {
      recorder.denied(call.tool_use_id, call.tool_name, call.tool_input)
      return { behavior: 'deny', message: messageOf(error) }
    }
  }

  /** An "allow" opens every port of that host until the process ends, which is no more than the grant does. */
  async function decideHost(input: JsonObject): Promise<Decision> {
    try {
      await access.passUpHost(hostInput.parse(input).host, `A command connects to it: ${lastCommand}`)
      return { behavior: 'allow', updatedInput: input }
    } catch (error) {
      return { behavior: 'deny', message: messageOf(error) }
    }
  }

  async function beforeCall(input: unknown): Promise<JsonObject> {
    const call = hookInput.parse(input)
    const decision = await decide(call)
    const isCommand = decision.behavior === 'allow' && call.tool_name === 'Bash'
    if (isCommand) {
      lastCommand = String(call.tool_input.command)
      await confinement.beforeCommand(call.tool_use_id)
    }
    const detail =
      decision.behavior === 'allow'
        ? {
            updatedInput: decision.updatedInput,
            additionalContext: isCommand ? confinement.whatBashLacks() : undefined,
          }
        : { permissionDecisionReason: decision.message }
    return { hookSpecificOutput: { hookEventName: 'PreToolUse', permissionDecision: decision.behavior, ...detail } }
  }

  async function afterFileCall(input: unknown): Promise<JsonObject> {
    const additionalContext = await guidance.forFile(fileInput.parse(hookInput.parse(input).tool_input).file_path)
    return additionalContext ? { hookSpecificOutput: { hookEventName: 'PostToolUse', additionalContext } } : {}
  }

  async function afterCalls(): Promise<JsonObject> {
    const additionalContext = await access.lateAnswers()
    await beforeRequest()
    return additionalContext ? { hookSpecificOutput: { hookEventName: 'PostToolBatch', additionalContext } } : {}
  }

  return {
    // Claude Code does not let the root user bypass permissions, so full access uses this mode too, and allows
    // everything.
    permissionMode: 'default',
    hooks: {
      // A read in the working directory never prompts, so only this hook sees every call.
      PreToolUse: [{ hooks: [beforeCall], onFailure: 'block', timeout: HOOK_SECONDS }],
      PostToolUse: [{ matcher: 'Read|Write|Edit', hooks: [afterFileCall] }],
      PostToolBatch: [{ hooks: [afterCalls], timeout: HOOK_SECONDS }],
    },
    canUseTool: (tool_name: string, tool_input: JsonObject, prompt: { toolUseID: string }) =>
      tool_name === NETWORK_PROMPT
        ? decideHost(tool_input)
        : decide({ tool_name, tool_input, tool_use_id: prompt.toolUseID, cwd: access.scope().cwd }, prompt),
  }
}

function absoluteIn(cwd: string, written: string): string {
  const path = withDriveLetter(written)
  return isAbsolute(path) || /^~([\\/]|$)/.test(path) ? path : cwd + sep + path
}

/** Asks a person for the folder or the host that a call needs, where a grant would let it through. */
async function askForWhatItLacks(
  { tool_name: tool, tool_input: input, cwd }: GuardedCall,
  access: TurnAccess,
): Promise<void> {
  const scope = access.scope()
  if (!scope.mayAsk) return
  if (tool === 'Write' || tool === 'Edit') {
    const file = absoluteIn(cwd, fileInput.parse(input).file_path)
    const folder = accessToWrite(scope, file)
    if (folder) await access.passUp(folder, `To write ${file}`)
  }
  if (tool === 'WebFetch') {
    const url = new URL(fetchInput.parse(input).url)
    if (!isReachable(url, scope)) await access.passUp({ domain: url.host }, `To fetch ${url.origin}${url.pathname}`)
  }
}

/**
 * Throws an error for the model if the call is refused. Otherwise returns the arguments to replace, so that Claude Code
 * acts on the real path that was checked.
 */
function permit(call: GuardedCall, scope: Scope, recorder: TurnRecorder): JsonObject {
  const { tool_name: tool, tool_input: input, cwd } = call
  const absolute = (path: string): string => absoluteIn(cwd, path)
  const policy = policyOf(scope)

  if (tool === 'WebFetch') {
    const url = new URL(fetchInput.parse(input).url)
    if (!isReachable(url, scope)) throw new Error(`You may not reach ${url.hostname}. ${howToReach(scope, 'a host')}`)
  }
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
function isReachable({ hostname, port }: URL, scope: Scope): boolean {
  return mayReach(scope, hostname, Number(port || 443))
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
