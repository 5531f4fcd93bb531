// The `request_access` tool, and the scope that grows with its grants.

import * as z from 'zod'
import { type AccessKind, askableKinds } from '../runtime/contract/askable.ts'
import { readArgumentsStrictly } from '../runtime/contract/call-arguments.ts'
import { describeIssues, refusalIn } from '../runtime/contract/errors.ts'
import type { Launch, Tool, ToolResult, Turn } from '../runtime/contract/provider.ts'
import { type Access, REQUEST_ACCESS, type Scope, targetOf } from '../runtime/contract/sandbox.ts'
import { ellipsize } from '../runtime/util/text.ts'
import { makeGrantedFolders } from './granted-folders.ts'
import { argumentText, schemaOf } from './in-process/workspace/define.ts'

type AskingTurn = Pick<Turn, 'requestAccess' | 'signal' | 'record'>

const DESCRIPTION =
  'Ask the user to let you write in one more folder, or reach one more host, and wait for the answer. ' +
  'Ask only if the task needs it, and for the least that will do. A grant is yours alone: agents that you start do not get it.'

const input = z
  .object({
    write: argumentText.optional().describe('A folder'),
    domain: argumentText.optional().describe('Instead of write: a host, such as example.com or localhost:5432'),
    reason: z.string().describe('Why, in a sentence for the user'),
  })
  .refine(({ write, domain }) => (write === undefined) !== (domain === undefined), 'give either write or domain')

const NO_TOOL_FOR: Record<AccessKind, string> = {
  write: 'You have no tool that writes, so a folder would not help. Describe the change in your answer.',
  domain: 'You have no tool that uses the network, so a host would not help. Say in your answer what you lack.',
}

function kindsFor({ descriptor, context }: Launch, turn: AskingTurn | undefined): AccessKind[] {
  return turn?.requestAccess ? askableKinds(descriptor.toolFilter, context.settings) : []
}

/** Its grants are read anew at each use, so add to it with `Object.assign`: a copy would keep those of now. */
export function liveScope(launch: Launch, currentTurn: () => AskingTurn | undefined): Scope {
  return {
    cwd: launch.descriptor.cwd,
    sandbox: launch.sandbox,
    context: launch.context,
    get grants() {
      return launch.grants()
    },
    get mayAsk() {
      return kindsFor(launch, currentTurn()).length > 0
    },
  }
}

/** The tool, or none if this child cannot ask or has no tool that a grant would help. */
export function accessTools(launch: Launch, turn: AskingTurn): Tool[] {
  const kinds = kindsFor(launch, turn)
  return kinds.length > 0 ? [requestAccessTool(turn, kinds)] : []
}

function requestAccessTool(turn: AskingTurn, kinds: readonly AccessKind[]): Tool {
  const inputSchema = schemaOf(input)
  return {
    name: REQUEST_ACCESS,
    description: DESCRIPTION,
    inputSchema,
    readOnly: false,
    repeats: () => true,
    async call(args, { signal }) {
      const { value, problem } = readArgumentsStrictly({ name: REQUEST_ACCESS, inputSchema }, args)
      if (problem !== undefined) return failed(problem)
      const parsed = input.safeParse(value)
      if (!parsed.success) return failed(`${describeIssues(parsed.error)}. Correct the arguments and call again.`)
      const { write, domain = '', reason } = parsed.data
      const kind = write === undefined ? 'domain' : 'write'
      if (!kinds.includes(kind)) return failed(NO_TOOL_FOR[kind])
      return ask(turn, write === undefined ? { domain } : { write }, reason, signal)
    },
  }
}

async function ask(turn: AskingTurn, asked: Access, reason: string, signal: AbortSignal): Promise<ToolResult> {
  if (!turn.requestAccess) return failed('Nobody can approve more for you. Do what you can, and say what you lack.')
  try {
    const { granted, access } = await turn.requestAccess(asked, reason, signal)
    if (!granted) return failed(denialOf(access))
    return 'write' in access ? openFolder(access.write) : openHost(access.domain)
  } catch (error) {
    if (signal.aborted || turn.signal.aborted) return failed('The turn was stopped before the user answered.')
    const refusal = refusalIn(error)
    if (!refusal) throw error
    if (refusal.code === 'UNAUTHORIZED')
      turn.record({ type: 'denied', what: `${REQUEST_ACCESS} ${ellipsize(targetOf(asked), 300)}` })
    return failed(refusal.detail)
  }
}

export function denialOf(access: Access): string {
  return `The user denied ${targetOf(access)}. Do not work around that: do what you can, and say what you lack.`
}

function openFolder(path: string): ToolResult {
  makeGrantedFolders({ grants: { write: [path], domains: [] } })
  const limits = 'Hidden and protected paths in it stay closed, and a job that is already running does not get it.'
  return { text: `Granted: you may read and write in ${path}. ${limits}` }
}

function openHost(domain: string): ToolResult {
  const mayBeLocal = /^(localhost|[\d.]+|\[.*\])(:\d+)?$/.test(domain)
  const hint = " If a command cannot connect, have it use the proxy despite NO_PROXY, as curl --noproxy '' does."
  return { text: `Granted: you may reach ${domain}.${mayBeLocal ? hint : ''}` }
}

function failed(text: string): ToolResult {
  return { text, isError: true }
}
