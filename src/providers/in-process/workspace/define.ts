// What the model loop's own tools share: input validation, the path policy, and errors that tell the model what to do.

import { relative } from 'node:path'
import * as z from 'zod'
import { readArgumentsStrictly } from '../../../runtime/contract/call-arguments.ts'
import { describeIssues, errnoOf, Refusal } from '../../../runtime/contract/errors.ts'
import type { Fact, JsonObject } from '../../../runtime/contract/events.ts'
import type { Tool, ToolCall, ToolResult } from '../../../runtime/contract/provider.ts'
import { despiteFullDisk } from '../../../runtime/util/disk-room.ts'
import { isDiskFull } from '../../../runtime/util/errno.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { room } from '../../../runtime/util/room.ts'
import { patiently } from '../../../runtime/util/shortage.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { causeOf } from '../../broken-tool.ts'
import { type Policy, policyOf, type Scope, type Withheld } from '../../policy.ts'
import { IN_USE } from './files.ts'
import { Mistake } from './mistake.ts'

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
  /** False for its own folder, its workspace and those above them: if one is missing, someone has taken it away. */
  mayMake: (folder: string) => boolean
  /** Records that the call changed a file. */
  changed(path: string): void
  /** Tells the parent of a refusal. */
  denied(what: string): void
  /** Adds a line to the result, once. */
  remark(line: string): void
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
  /** It holds up to `room.batch` files open at once. */
  opensMany?: boolean
  /** It finds room by itself, and is never run again. Any other tool must change nothing if it fails. */
  runsCommands?: boolean
  /** Throws a `Mistake`, unless the fault is ours. */
  run(input: Input, call: ToolContext): Promise<string | Pick<ToolResult, 'text' | 'files'>>
}

export interface WorkspaceTool {
  name: string
  bind(workspace: Workspace): Tool
}

/** A failure whose message is the whole result, even if the call was interrupted. */
export class ToolFailure extends Mistake {}

export const argumentText = z
  .string()
  .min(1)
  .refine((text) => text.length <= 4096 && !text.includes('\0'), 'use at most 4,096 characters and no NUL')

export const filePath = argumentText.describe('Absolute, or relative to your directory')

const HINT_CHARS = 300
const PROGRESS_MS = 5000

const ADVICE_BY_ERRNO: Record<string, string> = {
  ENOENT: 'There is no such file or folder. Find the right path with glob.',
  ENOTDIR: 'A part of the path is a file, not a folder. Check the path with glob.',
  EEXIST: 'A part of the path is a file, not a folder. Choose another path.',
  EACCES: 'The operating system denies access. Use another file, or say so in your answer.',
  ELOOP: 'The path runs through a loop of symbolic links. Use another path.',
  ENAMETOOLONG: 'The name is too long. Use a shorter one.',
  EPERM: 'The operating system denies access. Use another file, or say so in your answer.',
  EBUSY: IN_USE,
  EISDIR: 'That is a folder. Name a file.',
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
  const { name, description, input, advertised = input, readOnly, runsCommands, opensMany } = definition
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
      const { dataDir, settings } = workspace.context
      const progressMs = Math.min(PROGRESS_MS, (settings.limits.maxSilentSeconds * 1000) / 4)
      // A call that hangs must still count as silence, so only a wait gives signs of life.
      let isWaiting = true
      const doing = runsCommands ? 'The command is still running.' : 'The call is waiting for its turn.'
      const ticker = setInterval(() => (isWaiting || runsCommands) && toolCall.progress?.(doing), progressMs)
      const remarks = new Set<string>()
      const run = async (): ReturnType<typeof definition.run> => {
        signal.throwIfAborted()
        isWaiting = false
        try {
          const call = await patiently(() => toolContextOf(name, workspace, toolCall, remarks), { signal })
          return await definition.run(parsed.data, call)
        } finally {
          isWaiting = true
        }
      }
      const queued = (): ReturnType<typeof run> => room.briefly(run, { signal, files: opensMany ? room.batch : 0 })
      // A worktree lies in the data directory.
      const untilWritten = (): ReturnType<typeof run> =>
        despiteFullDisk({ folder: dataDir, signal }, queued, { isCause: isDiskFull })
      try {
        const given = await (runsCommands ? run() : readOnly ? queued() : untilWritten())
        const result = typeof given === 'string' ? { text: given } : given
        return { ...result, text: [result.text, ...remarks].join('\n') }
      } catch (error) {
        const result = failureOf(error, signal)
        return { ...result, text: ellipsize(result.text, settings.limits.resultChars), isError: true }
      } finally {
        clearInterval(ticker)
      }
    },
  })
  return { name, bind }
}

function failureOf(error: unknown, signal: AbortSignal): Pick<ToolResult, 'text' | 'broken'> {
  if (signal.aborted && !(error instanceof ToolFailure)) return { text: 'The call was interrupted.' }
  if (error instanceof Mistake || error instanceof Refusal) return { text: error.message }
  const advice = ADVICE_BY_ERRNO[errnoOf(error) ?? '']
  if (advice !== undefined) return { text: advice }
  const broken = causeOf(error)
  return { text: `${errnoOf(error) === 'ENOSPC' ? 'The disk is full.' : broken} Say so in your answer.`, broken }
}

export function toolContextOf(
  tool: string,
  workspace: Workspace,
  toolCall: ToolCall,
  remarks?: Set<string>,
): ToolContext {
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
    mayMake: (folder) => ![cwd, context.workspace].some((own) => isWithin(folder, own)),
    denied,
    remark: (line) => remarks?.add(line),
    changed: (path) => workspace.record({ type: 'changed', files: [path] }),
    permit(access, asked) {
      const { path, why } = policy[access](asked)
      if (why === undefined) {
        workspace.touched?.(path)
        return path
      }
      const shown = ellipsize(show(path), 300)
      denied(shown)
      throw new Mistake(`You may not ${access} ${shown}: ${why}`)
    },
  }
}
