import { resolve } from 'node:path'
import * as z from 'zod'
import { type Descriptor, type Part, textOf } from '../../runtime/contract/events.ts'
import { usageOf } from '../../runtime/contract/notice.ts'
import type { Outcome, Turn } from '../../runtime/contract/provider.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { levelNotes } from '../subprocess/effort.ts'
import { nameOf, route } from './model.ts'
import { outcomeOf, reason } from './outcome.ts'
import { TOOL_SERVER_NAME } from './profile.ts'

const tokens = z.int().nonnegative().default(0)
/** Blocks of other kinds, such as images, are left out. */
const blocks = <Block>(block: z.ZodType<Block>): z.ZodType<Block[]> =>
  z.array(z.unknown()).transform((all) => all.flatMap((each) => block.safeParse(each).data ?? []))
const text = z.object({ type: z.enum(['text', 'reasoning']), text: z.string() })
const result = z.object({ toolCallId: z.string(), content: blocks(text), isError: z.boolean().optional() })
const usage = z
  .object({ inputTokens: tokens, outputTokens: tokens, cacheReadTokens: tokens, cacheWriteTokens: tokens })
  .optional()

const event = z.discriminatedUnion('type', [
  z.object({ type: z.literal('step/start') }),
  z.object({ type: z.literal('request/header'), data: z.object({ header: z.object({ config: route }) }) }),
  z.object({
    type: z.literal('assistant/chunk'),
    data: z.object({ chunk: z.object({ type: z.literal('text-delta'), text: z.string() }) }),
  }),
  z.object({
    type: z.literal('assistant/message'),
    data: z.object({
      message: z.object({ content: blocks(text) }),
      usage,
    }),
  }),
  z.object({
    type: z.literal('tool/call'),
    data: z.object({ callId: z.string(), name: z.string(), arguments: z.string() }),
  }),
  z.object({
    type: z.literal('tool/result'),
    // Later versions put the result in the message itself.
    data: z.object({
      message: z.union([result, z.object({ content: z.tuple([result]) }).transform(({ content }) => content[0])]),
    }),
  }),
  z.object({ type: z.literal('llm/retry'), data: z.object({ failure: z.object({ message: z.string() }) }) }),
  z.object({ type: z.literal('compaction/summary'), data: z.object({ usage }) }),
  z.object({ type: z.literal('turn/end'), data: z.object({ reason }) }),
])

const toolInput = z.object({
  file_path: z.string().optional(),
  path: z.string().optional(),
  command: z.string().optional(),
})
const EDIT_TOOLS = ['write', 'edit', 'str_replace_editor']
const DENIAL = /\[sandbox: [^\]\n]*denied[^\]\n]*\]|^Error: sandbox escalation .*/m

/** Records the session events of one turn in our log. */
export class TurnRecorder {
  /** The last text that the model wrote. */
  answer = ''
  /** Set when the turn ends. */
  outcome?: Outcome
  private readonly calls = new Map<string, { name: string; input: string }>()

  constructor(
    private readonly turn: Turn,
    private readonly child: Descriptor,
  ) {}

  handle(raw: unknown): void {
    const parsed = event.safeParse(raw).data
    switch (parsed?.type) {
      case 'step/start':
        return this.turn.step()
      case 'request/header':
        return this.recordRoute(parsed.data.header.config)
      case 'assistant/chunk':
        return this.turn.progress(parsed.data.chunk.text)
      case 'llm/retry':
        return this.turn.live.retrying(parsed.data.failure.message)
      case 'assistant/message':
        this.recordParts(parsed.data.message.content)
        return this.recordUsage(parsed.data.usage)
      case 'compaction/summary':
        return this.recordUsage(parsed.data.usage)
      case 'tool/call': {
        const call = { name: parsed.data.name.replace(`mcp__${TOOL_SERVER_NAME}__`, ''), input: parsed.data.arguments }
        this.calls.set(parsed.data.callId, call)
        return this.recordParts([{ type: 'tool-call', id: parsed.data.callId, ...call }])
      }
      case 'tool/result':
        return this.recordResult(parsed.data.message)
      case 'turn/end':
        this.outcome = outcomeOf(parsed.data.reason, this.child.provider)
        return
      // An event that we do not log.
      case undefined:
    }
  }

  private recordRoute(used: z.infer<typeof route>): void {
    const { effort } = this.child
    this.turn.runsOn(nameOf(used))
    if (effort === undefined || used.reasoningEffort === undefined) return
    for (const text of levelNotes(effort, used.reasoningEffort)) this.turn.record({ type: 'note', text })
  }

  private recordParts(parts: Part[]): void {
    if (parts.length === 0) return
    this.answer = textOf(parts) || this.answer
    this.turn.record({ type: 'assistant', parts })
  }

  private recordUsage(used: z.infer<typeof usage>): void {
    if (!used) return
    const { inputTokens, outputTokens, cacheReadTokens: cached, cacheWriteTokens } = used
    const usage = usageOf(inputTokens + cached + cacheWriteTokens, outputTokens, cached)
    this.turn.record({ type: 'usage', usage, cacheWriteTokens: cacheWriteTokens || undefined })
  }

  private recordResult({ toolCallId: id, content, isError }: z.infer<typeof result>): void {
    const { name = 'tool', input = '' } = this.calls.get(id) ?? {}
    const text = textOf(content)
    this.turn.record({ type: 'tool-result', id, name, text, ...(isError && { isError }) })
    const { file_path, path = file_path, command } = toolInput.safeParse(parseJson(input)).data ?? {}
    // A command that the sandbox blocked is not marked as an error, so its output is checked too. Other successful
    // results are not: a file that was read may contain any words.
    const denial = isError || command !== undefined ? DENIAL.exec(text)?.[0] : undefined
    if (denial) {
      this.turn.record({ type: 'denied', what: `${name} ${ellipsize(oneLine(path ?? command ?? ''), 200)}: ${denial}` })
    } else if (!isError && EDIT_TOOLS.includes(name) && command !== 'view' && path !== undefined) {
      this.turn.record({ type: 'changed', files: [resolve(this.child.cwd, path)] })
    }
  }
}
