// What the model loop's own tools share: input validation, the path policy, and errors that tell the model what to do.

import { relative } from 'node:path'
import * as z from 'zod'
import { readArgumentsStrictly } from '../../../runtime/contract/call-arguments.ts'
import { describeIssues, errnoOf, messageOf } from '../../../runtime/contract/errors.ts'
import type { Fact, JsonObject } from '../../../runtime/contract/events.ts'
import type { Tool, ToolCall, ToolResult } from '../../../runtime/contract/provider.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { type Policy, policyOf, type Scope, type Withheld } from '../../policy.ts'

export interface Workspace extends Scope {
  /** Logs to the current turn. */
  record(fact: Fact): void
  /** Nobody is credited with the files that its commands change. */
  ignoresChanges?: boolean
  withheld?: Withheld
  /** Hears of each real path that a call was allowed to use. */
  touched?(path: string): void
}

/** What a tool's `run` is given for one call. */
export interface ToolContext extends ToolCall {
  policy: Policy
  /** The most characters of content that a result may hold. This leaves space for a closing hint. */
  maxChars: number
  /** Returns the real path if the policy allows the access. Otherwise records the refusal and throws. */
  permit(access: 'read' | 'write', path: string): string
  /** Records that the call changed a file. */
  changed(path: string): void
  /** Tells the parent of a refusal. */
  denied(what: string): void
  /** A real path as the model should name it. */
  show(path: string): string
}

interface ToolDefinition<Input> {
  name: string
  description: string
  input: z.ZodType<Input>
  /** The arguments that the model is shown, where `input` also takes some of other programs'. */
  advertised?: z.ZodType
  readOnly: boolean
  /** Throws an error whose message tells the model what to do. */
  run(input: Input, call: ToolContext): Promise<string | Pick<ToolResult, 'text' | 'files'>>
}

export interface WorkspaceTool {
  name: string
  bind(workspace: Workspace): Tool
}

/** A failure whose message is the whole result, even if the call was interrupted. */
export class ToolFailure extends Error {}

export const argumentText = z
  .string()
  .min(1)
  .refine((text) => text.length <= 4096 && !text.includes('\0'), 'use at most 4,096 characters and no NUL')

export const filePath = argumentText.describe('Absolute, or relative to your directory')

const HINT_CHARS = 300

const ADVICE_BY_ERRNO: Record<string, string> = {
  ENOENT: 'There is no such file or folder. Find the right path with glob.',
  ENOTDIR: 'A part of the path is a file, not a folder. Check the path with glob.',
  EEXIST: 'A part of the path is a file, not a folder. Choose another path.',
  EACCES: 'The operating system denies access. Use another file, or say so in your answer.',
  ELOOP: 'The path runs through a loop of symbolic links. Use another path.',
  ENAMETOOLONG: 'The name is too long. Use a shorter one.',
  ENOSPC: 'The disk is full. Say so in your answer.',
}

/** Cached, because the shell tool is defined again for each child. */
const schemas = new WeakMap<z.ZodType, JsonObject>()

export function schemaOf(input: z.ZodType): JsonObject {
  const cached = schemas.get(input)
  if (cached) return cached
  const { $schema: _, ...inputSchema }: JsonObject = z.toJSONSchema(input, {
    io: 'input',
    override: ({ jsonSchema }) => {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum
    },
  })
  schemas.set(input, inputSchema)
  return inputSchema
}

export function defineTool<Input>(definition: ToolDefinition<Input>): WorkspaceTool {
  const { name, description, input, advertised = input, readOnly } = definition
  const inputSchema = schemaOf(advertised)
  const bind = (workspace: Workspace): Tool => ({
    name,
    description,
    inputSchema,
    readOnly,
    async call(args, toolCall) {
      const { signal } = toolCall
      const { value, problem } = readArgumentsStrictly({ name, inputSchema: schemaOf(input) }, args)
      if (problem !== undefined) return { text: problem, isError: true }
      const parsed = input.safeParse(value)
      if (!parsed.success) {
        return { text: `${describeIssues(parsed.error)}. Correct the arguments and call again.`, isError: true }
      }
      try {
        signal.throwIfAborted()
        const result = await definition.run(parsed.data, toolContextOf(name, workspace, toolCall))
        return typeof result === 'string' ? { text: result } : result
      } catch (error) {
        const text =
          signal.aborted && !(error instanceof ToolFailure)
            ? 'The call was interrupted.'
            : (ADVICE_BY_ERRNO[errnoOf(error) ?? ''] ?? messageOf(error))
        return { text: ellipsize(text, workspace.context.settings.limits.resultChars), isError: true }
      }
    },
  })
  return { name, bind }
}

export function toolContextOf(tool: string, workspace: Workspace, toolCall: ToolCall): ToolContext {
  const { cwd, context } = workspace
  const policy = policyOf(workspace)
  const show = (path: string): string => {
    const shown = isWithin(cwd, path) ? relative(cwd, path) || '.' : path
    return /\p{Cc}/u.test(shown) ? JSON.stringify(shown) : shown
  }
  const denied = (what: string): void => workspace.record({ type: 'denied', what: `${tool} ${ellipsize(what, 300)}` })
  return {
    ...toolCall,
    policy,
    maxChars: context.settings.limits.resultChars - HINT_CHARS,
    show,
    denied,
    changed: (path) => workspace.record({ type: 'changed', files: [path] }),
    permit(access, asked) {
      const { path, why } = policy[access](asked)
      if (why === undefined) {
        workspace.touched?.(path)
        return path
      }
      const shown = ellipsize(show(path), 300)
      denied(shown)
      throw new Error(`You may not ${access} ${shown}: ${why}`)
    },
  }
}
