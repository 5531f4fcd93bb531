import { isAbsolute, relative } from 'node:path'
import { type JsonObject, type Part, textOf } from '../../runtime/contract/events.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import type { ContentBlock, Message, StreamEvent, Tokens, ToolResult } from './messages.ts'
import { ourNameOf, TOOL_SERVER_NAME, withoutPrefix } from './tools.ts'

/**
 * The operating system refuses a command's access without telling Claude Code, so only the command's output shows it.
 */
const REFUSED_BY_SANDBOX = /Read-only file system|Operation not permitted|<sandbox_violations>/

/** What Claude Code tells its model after the output limit or a broken stream has cut off a response. */
const ASKS_FOR_THE_REST = /\bResume directly\b/

const NOT_CONNECTED_NOTE = `Claude Code did not connect to our tools, so it could not report or delegate. Allow the MCP server "${TOOL_SERVER_NAME}" on 127.0.0.1 in its managed settings.`

/** Records Claude Code's messages of one turn in our log. */
export class TurnRecorder {
  /** Claude Code's code for the last API error, such as `rate_limit`. */
  apiError?: string
  ranCommand = false
  /** Is told the id of each call that has ended. */
  onResult?: (id: string) => void
  /**
   * The model's last text since a tool result. Claude Code's own result holds only the last piece of an answer that was
   * cut off and continued.
   */
  answer = ''
  private earlierPieces = ''
  private parts: Part[] = []
  private model?: string
  private requestUsage?: Tokens
  private readonly counted = { input_tokens: 0, output_tokens: 0, cached_input_tokens: 0 }
  private readonly calls = new Map<string, { name: string; input: JsonObject }>()
  private readonly expectedWrites = new Map<string, string>()
  private readonly deniedIds = new Set<string>()

  constructor(
    private readonly turn: Turn,
    private readonly launch: Launch,
  ) {}

  handle(message: Message): void {
    switch (message.type) {
      case 'system':
        this.flush()
        if (message.subtype === 'status') this.turn.step()
        else if (!message.mcp_servers.some(({ name, status }) => name === TOOL_SERVER_NAME && status === 'connected'))
          this.turn.record({ type: 'note', text: NOT_CONNECTED_NOTE })
        break
      case 'stream_event':
        this.onStreamEvent(message.event)
        break
      case 'assistant':
        this.apiError = message.error
        if (message.error !== undefined) break
        this.model = message.message.model
        for (const block of message.message.content) this.onBlock(block)
        break
      case 'user':
        for (const block of message.message.content) {
          if (block.type === 'tool_result') this.onToolResult(block)
          else if (ASKS_FOR_THE_REST.test(block.text)) this.onContinuation()
        }
        break
      case 'result':
        this.flush()
        for (const each of message.permission_denials) this.denied(each.tool_use_id, each.tool_name, each.tool_input)
        // A request that Claude Code retries without streaming shows up only in this total.
        this.recordUsage(message.usage, this.counted)
    }
  }

  /** Notes that the call changes this file if it succeeds. */
  expectWrite(id: string, path: string): void {
    this.expectedWrites.set(id, path)
  }

  denied(id: string, tool: string, input: JsonObject): void {
    if (this.deniedIds.has(id)) return
    this.deniedIds.add(id)
    const { cwd } = this.launch.descriptor
    const [target = ''] = [input.file_path, input.command, input.path, input.pattern].filter(
      (each) => typeof each === 'string',
    )
    const shown = isAbsolute(target) && !input.command && isWithin(cwd, target) ? relative(cwd, target) || '.' : target
    this.turn.record({ type: 'denied', what: ellipsize(oneLine(`${ourNameOf(tool)} ${shown}`), 300) })
  }

  /** Logs the buffered parts and usage of a response, even of one that was cut off. */
  flush(): void {
    this.flushParts()
    if (this.requestUsage) this.recordUsage(this.requestUsage)
    this.requestUsage = undefined
  }

  private flushParts(): void {
    const parts = this.parts.splice(0)
    if (parts.length > 0) this.turn.record({ type: 'assistant', parts, model: this.model })
    if (textOf(parts) === '') return
    this.answer = this.earlierPieces + textOf(parts)
    this.earlierPieces = ''
  }

  private onContinuation(): void {
    this.flushParts()
    this.earlierPieces = this.answer
  }

  private onStreamEvent(event: StreamEvent): void {
    if (event.type === 'content_block_delta') return this.turn.progress(event.delta.text)
    if (event.type === 'message_delta') {
      const given = Object.entries(event.usage).filter(([, count]) => count)
      this.requestUsage = { ...this.requestUsage, ...Object.fromEntries(given) }
      return
    }
    this.flush()
    if (event.type === 'message_start') this.requestUsage = event.message.usage
  }

  /**
   * Each block arrives in a message of its own. They are buffered, so that an answer in two blocks is logged as one.
   */
  private onBlock(block: ContentBlock): void {
    switch (block.type) {
      case 'text':
        this.parts.push(block)
        break
      case 'thinking':
        this.parts.push({ type: 'reasoning', text: block.thinking })
        break
      case 'tool_use': {
        const { id, name, input } = block
        this.calls.set(id, block)
        this.ranCommand ||= name === 'Bash'
        this.parts.push({ type: 'tool-call', id, name: withoutPrefix(name), input: JSON.stringify(input) })
        this.flushParts()
      }
    }
  }

  private onToolResult({ tool_use_id: id, content: text, is_error: isError }: ToolResult): void {
    this.onResult?.(id)
    const call = this.calls.get(id)
    if (!call) return
    this.calls.delete(id)
    this.answer = this.earlierPieces = ''
    this.turn.record({ type: 'tool-result', id, name: withoutPrefix(call.name), text, isError })
    const file = this.expectedWrites.get(id)
    if (!isError) return file === undefined ? undefined : this.turn.record({ type: 'changed', files: [file] })
    const { sandbox, descriptor } = this.launch
    const name = ourNameOf(call.name)
    if (text.includes('No such tool available') && !allowsTool(descriptor.toolFilter, name))
      this.turn.record({ type: 'denied', what: `${ellipsize(oneLine(name), 100)}: not allowed by the tool filter` })
    else if (call.name === 'Bash' && sandbox !== 'full-access' && REFUSED_BY_SANDBOX.test(text))
      this.denied(id, call.name, call.input)
  }

  private recordUsage(
    tokens: Tokens,
    alreadyCounted = { input_tokens: 0, output_tokens: 0, cached_input_tokens: 0 },
  ): void {
    const cached = tokens.cache_read_input_tokens ?? 0
    const input = (tokens.input_tokens ?? 0) + (tokens.cache_creation_input_tokens ?? 0) + cached
    const usage = {
      input_tokens: Math.max(0, input - alreadyCounted.input_tokens),
      output_tokens: Math.max(0, (tokens.output_tokens ?? 0) - alreadyCounted.output_tokens),
      cached_input_tokens: Math.max(0, cached - alreadyCounted.cached_input_tokens),
    }
    if (usage.input_tokens + usage.output_tokens === 0) return
    this.counted.input_tokens += usage.input_tokens
    this.counted.output_tokens += usage.output_tokens
    this.counted.cached_input_tokens += usage.cached_input_tokens
    this.turn.record({ type: 'usage', usage })
  }
}
