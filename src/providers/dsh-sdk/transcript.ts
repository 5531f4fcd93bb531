import { resolve } from 'node:path'
import * as z from 'zod'
import { type Part, textOf } from '../../runtime/contract/events.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { usageOf } from '../../runtime/contract/notice.ts'
import type { Outcome, Turn } from '../../runtime/contract/provider.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { outcomeOf, reason } from './outcome.ts'
import { SERVER } from './profile.ts'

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
  z.object({ type: z.literal('compaction/summary'), data: z.object({ usage }) }),
  z.object({ type: z.literal('turn/end'), data: z.object({ reason }) }),
])

const edit = z.object({ file_path: z.string().optional(), path: z.string().optional(), command: z.string().optional() })
const EDITORS = ['write', 'edit', 'str_replace_editor']
const DENIAL = /\[sandbox: [^\]\n]*denied[^\]\n]*\]|^Error: sandbox escalation .*/m

/** Turns the events of its session into facts of the log. */
export class Transcript {
  /** The last text that it wrote. */
  answer = ''
  /** Set by the end of its turn. */
  outcome?: Outcome
  private readonly calls = new Map<string, { name: string; input: string }>()

  constructor(
    private readonly turn: Turn,
    private readonly child: { cwd: string; provider: string },
  ) {}

  hear(given: unknown): void {
    const heard = event.safeParse(given).data
    switch (heard?.type) {
      case 'step/start':
        return this.turn.step()
      case 'assistant/chunk':
        return this.turn.progress(heard.data.chunk.text)
      case 'assistant/message':
        this.say(heard.data.message.content)
        return this.count(heard.data.usage)
      case 'compaction/summary':
        return this.count(heard.data.usage)
      case 'tool/call': {
        const call = { name: heard.data.name.replace(`mcp__${SERVER}__`, ''), input: heard.data.arguments }
        this.calls.set(heard.data.callId, call)
        return this.say([{ type: 'tool-call', id: heard.data.callId, ...call }])
      }
      case 'tool/result':
        return this.result(heard.data.message)
      case 'turn/end':
        this.outcome = outcomeOf(heard.data.reason, this.child.provider)
        return
      case undefined:
    }
  }

  private say(parts: Part[]): void {
    if (parts.length === 0) return
    this.answer = textOf(parts) || this.answer
    this.turn.record({ type: 'assistant', parts })
  }

  private count(used: z.infer<typeof usage>): void {
    if (!used) return
    const { inputTokens, outputTokens, cacheReadTokens: cached, cacheWriteTokens } = used
    this.turn.record({ type: 'usage', usage: usageOf(inputTokens + cached + cacheWriteTokens, outputTokens, cached) })
  }

  private result({ toolCallId: id, content, isError }: z.infer<typeof result>): void {
    const { name = 'tool', input = '' } = this.calls.get(id) ?? {}
    const text = textOf(content)
    this.turn.record({ type: 'tool-result', id, name, text, ...(isError && { isError }) })
    const { file_path, path = file_path, command } = edit.safeParse(parseJson(input)).data ?? {}
    // A command that its sandbox blocked counts as a call that worked. A file that was read may hold any words.
    const denial = isError || command !== undefined ? DENIAL.exec(text)?.[0] : undefined
    if (denial) {
      this.turn.record({ type: 'denied', what: `${name} ${ellipsize(oneLine(path ?? command ?? ''), 200)}: ${denial}` })
    } else if (!isError && EDITORS.includes(name) && command !== 'view' && path !== undefined) {
      this.turn.record({ type: 'changed', files: [resolve(this.child.cwd, path)] })
    }
  }
}
