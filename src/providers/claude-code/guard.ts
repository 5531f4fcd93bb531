import { existsSync } from 'node:fs'
import { isAbsolute, join, resolve, sep } from 'node:path'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { type Policy, policyOf, type Scope, type Verdict } from '../policy.ts'
import type { Recorder } from './recorder.ts'
import { ruledOut } from './sandbox.ts'
import { isWayBack } from './tools.ts'

const hookInput = z.object({
  tool_name: z.string(),
  tool_input: z.record(z.string(), z.unknown()),
  tool_use_id: z.string(),
  /** Follows the shell's `cd`. */
  cwd: z.string(),
  transcript_path: z.string(),
})
type Call = Omit<z.infer<typeof hookInput>, 'transcript_path'> & { transcript_path?: string }

type Decision = { behavior: 'allow'; updatedInput: JsonObject } | { behavior: 'deny'; message: string }

const onFile = z.object({ file_path: z.string() })
const search = z.object({ path: z.string().nullish(), pattern: z.string() })

/** The options that put each of Claude's tool calls to our own policy, and answer every prompt at once. */
export function guardOptions(scope: Scope, tools: readonly string[], recorder: Recorder): JsonObject {
  function decide(call: Call, prompted: boolean): Decision {
    try {
      const { tool_name: tool } = call
      if (!isWayBack(tool) && !tools.includes(tool)) throw new Error(`${tool} is not allowed for you.`)
      // Claude asks about a sandboxed command only if it looks like an attack on configuration or the like.
      if (prompted && tool === 'Bash' && scope.sandbox !== 'full-access')
        throw new Error('This command needs approval, which nobody can give.')
      return { behavior: 'allow', updatedInput: { ...call.tool_input, ...permit(call, policyOf(scope), recorder) } }
    } catch (error) {
      recorder.denied(call.tool_use_id, call.tool_name, call.tool_input)
      return { behavior: 'deny', message: messageOf(error) }
    }
  }

  async function beforeCall(input: unknown): Promise<JsonObject> {
    const decision = decide(hookInput.parse(input), false)
    const detail =
      decision.behavior === 'allow'
        ? { updatedInput: decision.updatedInput }
        : { permissionDecisionReason: decision.message }
    return { hookSpecificOutput: { hookEventName: 'PreToolUse', permissionDecision: decision.behavior, ...detail } }
  }

  return {
    // Root may not bypass permissions, so full access is the same mode with every answer yes.
    permissionMode: 'default',
    // A prompt never comes for a read in the working directory, so the hook is what sees every call.
    hooks: { PreToolUse: [{ hooks: [beforeCall], onFailure: 'block' }] },
    canUseTool: async (tool_name: string, tool_input: JsonObject, { toolUseID }: { toolUseID: string }) =>
      decide({ tool_name, tool_input, tool_use_id: toolUseID, cwd: scope.cwd }, true),
  }
}

/** Throws what the model is told. Returns the real path that was judged, for Claude to act on. */
function permit(call: Call, policy: Policy, recorder: Recorder): JsonObject {
  const { tool_name: tool, tool_input: input, cwd } = call
  const from = (path: string): string => (isAbsolute(path) || /^~([\\/]|$)/.test(path) ? path : cwd + sep + path)

  if (tool === 'Write' || tool === 'Edit') {
    const file_path = allowed('write', policy.write(from(onFile.parse(input).file_path)))
    recorder.writes(call.tool_use_id, file_path)
    return { file_path }
  }
  if (tool === 'Read') return { file_path: readable(from(onFile.parse(input).file_path), call, policy) }
  if (tool !== 'Glob' && tool !== 'Grep') return {}

  const { path, pattern } = search.parse(input)
  const root = searchable(from(path || '.'), call, policy)
  // The folders at the start of a glob move its root.
  const start = tool === 'Glob' ? /^[^*?[{]*[\\/]/.exec(pattern)?.[0] : undefined
  if (start !== undefined) searchable(start.startsWith('~') ? start : resolve(root, start), call, policy)
  return { path: root }
}

function allowed(access: 'read' | 'write', { path, why }: Verdict): string {
  if (why === undefined) return path
  throw new Error(`You may not ${access} ${path}: ${why}`)
}

function readable(asked: string, { transcript_path }: Call, policy: Policy): string {
  const verdict = policy.read(asked)
  // Claude moves a long tool result to a file, and tells its model to read it there.
  const results = transcript_path && policy.read(join(transcript_path.replace(/\.jsonl$/, ''), 'tool-results')).path
  return results && isWithin(results, verdict.path) ? verdict.path : allowed('read', verdict)
}

function searchable(asked: string, call: Call, policy: Policy): string {
  const root = readable(asked, call, policy)
  const skipped = ruledOut(policy)
  const secret = policy.unreadable.find((path) => isWithin(root, path) && !skipped.includes(path) && existsSync(path))
  if (secret === undefined) return root
  throw new Error(`You may not search ${root}: it holds ${secret}, which you may not read. Search a folder below it.`)
}
