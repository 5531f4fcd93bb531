import { randomUUID } from 'node:crypto'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { EventOf, JsonObject, Part } from '../../runtime/contract/events.ts'
import { scaledDown } from '../../runtime/contract/large-images.ts'
import type { Tool, ToolResult, Turn } from '../../runtime/contract/provider.ts'
import { allowsTool, type ToolFilter } from '../../runtime/contract/tool-filter.ts'
import { toolCalled } from '../../runtime/contract/tool-spellings.ts'
import { objectIn } from '../../runtime/util/coerce.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { notingFaults } from '../broken-tool.ts'

export type CallPart = Extract<Part, { type: 'tool-call' }>

export interface Toolbox {
  /** What the model was offered in this step. */
  tools: readonly Tool[]
  /** Those among them that act on files or on another server, where the order of calls matters. */
  ordered: readonly Tool[]
  /** Tools that exist, but that a read-only child may not have. */
  withheld: readonly string[]
  filter: ToolFilter | undefined
}

export function parseInput(input: string): { value?: JsonObject; problem?: string } {
  try {
    // A call with no arguments streams no JSON at all.
    const value = objectIn(JSON.parse(input.trim() || '{}'))
    return value ? { value } : { problem: 'not a JSON object' }
  } catch (error) {
    return { problem: `not valid JSON (${messageOf(error)})` }
  }
}

/** Another spelling finds only a tool that was offered, and never stands in for one that is kept from the child. */
function toolFor(called: string, { tools, withheld, filter }: Toolbox): Tool | undefined {
  const isKept = withheld.includes(called) || !allowsTool({ deny: filter?.deny }, called)
  const meant = isKept
    ? called
    : toolCalled(
        called,
        tools.map(({ name }) => name),
      )
  return tools.find(({ name }) => name === meant)
}

/** Gives a key to each call that can use one. The model's own ids would not do, since models reuse them. */
export function withKeys(parts: readonly Part[], toolbox: Toolbox): Part[] {
  return parts.map((part) =>
    part.type === 'tool-call' && toolFor(part.name, toolbox)?.takesKey ? { ...part, key: randomUUID() } : part,
  )
}

/** Of a step's calls that have no result after a restart, those that are harmless to repeat or had not begun. */
export function safeToRun(cutOff: readonly CallPart[], toolbox: Toolbox): CallPart[] {
  let isHeldBack = false
  return cutOff.filter(({ name, input, key }) => {
    if (isHeldBack) return true
    const tool = toolFor(name, toolbox)
    const { value } = parseInput(input)
    if (!tool || !value) return false
    isHeldBack = holdsBack(tool, toolbox) && (tool.repeats?.(value) ?? false)
    return tool.readOnly || (key !== undefined && tool.takesKey) || tool.repeats?.(value)
  })
}

/** Such a call, a request for access, may wait for hours. Its result is on disk before any later call begins. */
function holdsBack(tool: Tool, { ordered }: Toolbox): boolean {
  return ordered.includes(tool) && !tool.readOnly && tool.repeats !== undefined
}

/**
 * Answers every call, also after an interrupt. Calls overlap, except that a write waits for the
 * ordered calls before it, and everything after a write waits for it.
 */
export async function runCalls(
  calls: readonly CallPart[],
  { toolbox, turn, log }: { toolbox: Toolbox; turn: Turn; log: (result: EventOf<'tool-result'>) => void },
): Promise<void> {
  const find = (call: CallPart): Tool | undefined => toolFor(call.name, toolbox)
  const sync = (): Promise<void> =>
    turn.sync().catch((error) => (turn.signal.aborted ? undefined : Promise.reject(error)))
  // Sync before any write, or a crash could lose the call and the model would repeat it.
  if (calls.some((call) => find(call)?.readOnly === false)) await sync()

  const answer = async (call: CallPart, tool: Tool | undefined): Promise<void> => {
    const result = tool ? await withScaledImages(await runCall(call, tool, turn)) : refuse(call, toolbox, turn)
    const { text, isError, files, notices, keep } = result
    let logged = false
    try {
      log({ type: 'tool-result', id: call.id, name: call.name, text, isError, files, notices, keep })
      logged = true
    } finally {
      result.sent?.(logged)
    }
    if (tool && holdsBack(tool, toolbox)) await sync()
  }

  let lastWrite: Promise<unknown> = Promise.resolve()
  let reads: Promise<unknown>[] = []
  const answers = calls.map((call) => {
    const tool = find(call)
    const inOrder = tool !== undefined && toolbox.ordered.includes(tool)
    const writes = inOrder && !tool.readOnly
    const done = (writes ? settle([lastWrite, ...reads]) : lastWrite).then(() => answer(call, tool))
    if (writes) [lastWrite, reads] = [done, []]
    else if (inOrder) reads.push(done)
    return done
  })
  await settle(answers)
}

/** Fails only once all have ended, so that no call outlives its turn. */
async function settle(work: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(work)
  await Promise.all(work)
}

async function runCall(call: CallPart, tool: Tool, turn: Turn): Promise<ToolResult> {
  const { signal } = turn
  if (signal.aborted) return failed('Not run: the turn was stopped first.')
  const { value, problem } = parseInput(call.input)
  if (!value) return failed(`The arguments are ${problem}. Call ${tool.name} again with one JSON object.`)
  try {
    const print = (text: string): void => turn.live.output(call.id, text)
    return await notingFaults(tool, (fact) => turn.record(fact)).call(value, {
      signal,
      key: call.key,
      progress: () => turn.progress(),
      print,
    })
  } catch (error) {
    return failed(
      signal.aborted
        ? 'The turn was stopped during this call, so it may or may not have taken effect.'
        : `${tool.name} failed: ${messageOf(error)}`,
    )
  }
}

async function withScaledImages(result: ToolResult): Promise<ToolResult> {
  if (!result.files) return result
  const scaled = await Promise.all(result.files.map(scaledDown))
  const text = [result.text, ...scaled.flatMap(({ remark }) => remark ?? [])].join('\n')
  return { ...result, text, files: scaled.map(({ file }) => file) }
}

function refuse(call: CallPart, { tools, withheld, filter }: Toolbox, turn: Turn): ToolResult {
  const meant = toolCalled(call.name, [...withheld, ...(filter?.deny ?? [])]) ?? call.name
  const name = ellipsize(oneLine(meant), 100)
  const offer = tools.length > 0 ? `Your tools: ${tools.map((tool) => tool.name).join(', ')}.` : 'You have no tools.'
  const isWithheld = withheld.includes(meant)
  if (!isWithheld && allowsTool(filter, meant)) return failed(`There is no tool named "${name}". ${offer}`)
  turn.record({
    type: 'denied',
    what: `${name}: not allowed by the ${isWithheld ? 'read-only sandbox' : 'tool filter'}`,
  })
  return failed(`The tool "${name}" is not allowed for you, and that cannot change. ${offer}`)
}

function failed(text: string): ToolResult {
  return { text, isError: true }
}
