import { isAbsolute, relative } from 'node:path'
import { type JsonObject, type Part, textOf } from '../../runtime/contract/events.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import type { Block, Message, StreamEvent, Tokens, ToolResult } from './messages.ts'
import { ourNameOf, SERVER, withoutPrefix } from './tools.ts'

/** The OS refuses a command's access without telling Claude, so only its output shows it. */
const REFUSED_BY_SANDBOX = /Read-only file system|Operation not permitted|<sandbox_violations>/

/** What Claude tells its model after a reply was cut off, by the output limit or by a broken stream. */
const ASKS_FOR_THE_REST = /\bResume directly\b/

const UNREACHED = `Claude Code did not connect to our tools, so it could not report or delegate. Allow the MCP server "${SERVER}" on 127.0.0.1 in its managed settings.`

/** Turns one turn's messages into facts of our log. */
export class Recorder {
  /** Claude's word for the last failure of its model, such as `rate_limit`. */
  failure?: string
  ranCommand = false
  /** The last text since a tool's result. Claude's own result has only the last piece of one that was resumed. */
  answer = ''
  private earlierPieces = ''
  private parts: Part[] = []
  private model?: string
  private request?: Tokens
  private readonly counted = { input_tokens: 0, output_tokens: 0, cached_input_tokens: 0 }
  private readonly calls = new Map<string, { name: string; input: JsonObject }>()
  private readonly written = new Map<string, string>()
  private readonly refused = new Set<string>()

  constructor(
    private readonly turn: Turn,
    private readonly launch: Launch,
  ) {}

  take(message: Message): void {
    switch (message.type) {
      case 'system':
        this.flush()
        if (message.subtype === 'status') this.turn.step()
        else if (!message.mcp_servers.some(({ name, status }) => name === SERVER && status === 'connected'))
          this.turn.record({ type: 'note', text: UNREACHED })
        break
      case 'stream_event':
        this.streamed(message.event)
        break
      case 'assistant':
        this.failure = message.error
        if (message.error !== undefined) break
        this.model = message.message.model
        for (const block of message.message.content) this.said(block)
        break
      case 'user':
        for (const block of message.message.content) {
          if (block.type === 'tool_result') this.answered(block)
          else if (ASKS_FOR_THE_REST.test(block.text)) this.resumed()
        }
        break
      case 'result':
        this.flush()
        for (const each of message.permission_denials) this.denied(each.tool_use_id, each.tool_name, each.tool_input)
        // A request that Claude repeats without streaming shows in this total alone.
        this.count(message.usage, this.counted)
    }
  }

  /** The call changes this file if it succeeds. */
  writes(id: string, path: string): void {
    this.written.set(id, path)
  }

  denied(id: string, tool: string, input: JsonObject): void {
    if (this.refused.has(id)) return
    this.refused.add(id)
    const { cwd } = this.launch.descriptor
    const [target = ''] = [input.file_path, input.command, input.path, input.pattern].filter(
      (each) => typeof each === 'string',
    )
    const shown = isAbsolute(target) && !input.command && isWithin(cwd, target) ? relative(cwd, target) || '.' : target
    this.turn.record({ type: 'denied', what: ellipsize(oneLine(`${ourNameOf(tool)} ${shown}`), 300) })
  }

  /** Logs what is held of a response, also of one that was cut off. */
  flush(): void {
    this.flushParts()
    if (this.request) this.count(this.request)
    this.request = undefined
  }

  private flushParts(): void {
    const parts = this.parts.splice(0)
    if (parts.length > 0) this.turn.record({ type: 'assistant', parts, model: this.model })
    if (textOf(parts) === '') return
    this.answer = this.earlierPieces + textOf(parts)
    this.earlierPieces = ''
  }

  private resumed(): void {
    this.flushParts()
    this.earlierPieces = this.answer
  }

  private streamed(event: StreamEvent): void {
    if (event.type === 'content_block_delta') return this.turn.progress(event.delta.text)
    if (event.type === 'message_delta') {
      const given = Object.entries(event.usage).filter(([, count]) => count)
      this.request = { ...this.request, ...Object.fromEntries(given) }
      return
    }
    this.flush()
    if (event.type === 'message_start') this.request = event.message.usage
  }

  /** Blocks come one to a message. They are held, so that an answer in two blocks stays one answer. */
  private said(block: Block): void {
    if (block.type === 'text') this.parts.push(block)
    else if (block.type === 'thinking') this.parts.push({ type: 'reasoning', text: block.thinking })
    else {
      const { id, name, input } = block
      this.calls.set(id, block)
      this.ranCommand ||= name === 'Bash'
      this.parts.push({ type: 'tool-call', id, name: withoutPrefix(name), input: JSON.stringify(input) })
      this.flushParts()
    }
  }

  private answered({ tool_use_id: id, content: text, is_error: isError }: ToolResult): void {
    const call = this.calls.get(id)
    if (!call) return
    this.calls.delete(id)
    this.answer = this.earlierPieces = ''
    this.turn.record({ type: 'tool-result', id, name: withoutPrefix(call.name), text, isError })
    const file = this.written.get(id)
    if (!isError) return file === undefined ? undefined : this.turn.record({ type: 'changed', files: [file] })
    const { sandbox, descriptor } = this.launch
    const name = ourNameOf(call.name)
    if (text.includes('No such tool available') && !allowsTool(descriptor.toolFilter, name))
      this.turn.record({ type: 'denied', what: `${ellipsize(oneLine(name), 100)}: not allowed by the tool filter` })
    else if (name === 'shell' && sandbox !== 'full-access' && REFUSED_BY_SANDBOX.test(text))
      this.denied(id, call.name, call.input)
  }

  private count(tokens: Tokens, less = { input_tokens: 0, output_tokens: 0, cached_input_tokens: 0 }): void {
    const cached = tokens.cache_read_input_tokens ?? 0
    const input = (tokens.input_tokens ?? 0) + (tokens.cache_creation_input_tokens ?? 0) + cached
    const usage = {
      input_tokens: Math.max(0, input - less.input_tokens),
      output_tokens: Math.max(0, (tokens.output_tokens ?? 0) - less.output_tokens),
      cached_input_tokens: Math.max(0, cached - less.cached_input_tokens),
    }
    if (usage.input_tokens + usage.output_tokens === 0) return
    this.counted.input_tokens += usage.input_tokens
    this.counted.output_tokens += usage.output_tokens
    this.counted.cached_input_tokens += usage.cached_input_tokens
    this.turn.record({ type: 'usage', usage })
  }
}
