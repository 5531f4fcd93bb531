import { isAbsolute, relative } from 'node:path'
import { type JsonObject, type Part, textOf } from '../../runtime/contract/events.ts'
import type { Launch, Outcome, Turn } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import type { Inquiry } from './inquiry.ts'
import type { ContentBlock, Message, Retry, StreamEvent, ToolResult } from './messages.ts'
import { Outage } from './outage.ts'
import { failure } from './outcome.ts'
import type { DenyRules } from './rules.ts'
import { ourNameOf, TOOL_SERVER_NAME, withoutPrefix } from './tools.ts'
import { modelIdOf, UsageRecorder } from './usage.ts'

/**
 * The operating system refuses a command's access without telling Claude Code, so only the command's output shows it.
 */
const REFUSED_BY_SANDBOX = /Read-only file system|Operation not permitted|<sandbox_violations>/

/** What Claude Code tells its model after the output limit or a broken stream has cut off a response. */
const ASKS_FOR_THE_REST = /\bResume directly\b/

/** Its words when one wrong value has made it drop all that we gave it. Otherwise it has skipped a malformed rule. */
const DROPPED_OUR_SETTINGS = /did not load[^\n]*(\n {2}[^\n]*)*?\n {2}--settings/

const NOT_CONNECTED_NOTE = `Claude Code did not connect to our tools, so it could not report or delegate. Allow the MCP server "${TOOL_SERVER_NAME}" on 127.0.0.1 in its managed settings.`

/** Records Claude Code's messages of one turn in our log. */
export class TurnRecorder {
  /** Claude Code's code for the last API error, such as `rate_limit`. */
  apiError?: string
  ranCommand = false
  /** Set when Claude Code should retry no longer. */
  gaveUp?: Outcome
  private readonly givingUp = new AbortController()
  /** Aborts then, or with the turn. */
  readonly signal: AbortSignal
  /** Is told the id of each call that has ended. */
  onResult?: (id: string) => void
  /**
   * The model's last text since a tool result. Claude Code's own result holds only the last piece of an answer that was
   * cut off and continued.
   */
  answer = ''
  private isIntroduced = false
  private earlierPieces = ''
  private parts: Part[] = []
  private model?: string
  private readonly usage: UsageRecorder
  private readonly outage: Outage
  private readonly calls = new Map<string, { name: string; input: JsonObject }>()
  private readonly expectedWrites = new Map<string, string>()
  private readonly deniedIds = new Set<string>()

  constructor(
    private readonly turn: Turn,
    private readonly launch: Launch,
    private readonly rules: DenyRules,
  ) {
    this.usage = new UsageRecorder(turn)
    this.outage = new Outage(turn, launch)
    this.signal = AbortSignal.any([turn.signal, this.givingUp.signal])
  }

  async begin(inquiry: Inquiry): Promise<void> {
    this.usage.beginProcess(await inquiry.totalsAtStart())
  }

  async handle(message: Message, inquiry: Inquiry): Promise<void> {
    if (message.type === 'command_lifecycle') return
    if (message.type !== 'system') await this.outage.end()
    switch (message.type) {
      case 'system':
        await this.onSystem(message, inquiry)
        break
      case 'stream_event':
        await this.onStreamEvent(message.event, inquiry)
        break
      case 'assistant':
        this.apiError = message.error
        if (message.error !== undefined) break
        this.runsOn(message.message.model)
        for (const block of message.message.content) this.onBlock(block)
        break
      case 'user':
        for (const block of message.message.content) {
          if (block.type === 'tool_result') this.onToolResult(block)
          else if (ASKS_FOR_THE_REST.test(block.text)) this.onContinuation()
        }
        break
      case 'result':
        this.flushParts()
        for (const each of message.permission_denials) this.denied(each.tool_use_id, each.tool_name, each.tool_input)
        this.usage.endTurn(message.modelUsage, message.usage)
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
    const [target = ''] = [input.file_path, input.command, input.url, input.path, input.pattern].filter(
      (each) => typeof each === 'string',
    )
    const shown = isAbsolute(target) && !input.command && isWithin(cwd, target) ? relative(cwd, target) || '.' : target
    this.turn.record({ type: 'denied', what: ellipsize(oneLine(`${ourNameOf(tool)} ${shown}`), 300) })
  }

  /** Logs the buffered parts and usage of a response, even of one that was cut off. */
  async flush(): Promise<void> {
    await this.outage.end()
    this.flushParts()
    this.usage.flush()
  }

  private note(text: string): void {
    this.turn.record({ type: 'note', text })
  }

  private runsOn(model: string | undefined): void {
    // It gives this name to a message of its own.
    if (model === undefined || model === '<synthetic>') return
    this.model = modelIdOf(model)
    this.turn.runsOn(this.model)
  }

  private async onSystem(message: Extract<Message, { type: 'system' }>, inquiry: Inquiry): Promise<void> {
    this.flushParts()
    if (message.subtype === 'status') return this.turn.step()
    if (message.subtype === 'api_retry') return this.onRetry(message)
    if (message.subtype === 'informational') {
      const said = ellipsize(oneLine(message.content), 1000)
      if (!DROPPED_OUR_SETTINGS.test(message.content)) return this.note(`Claude Code said: ${said}`)
      throw new Error(
        `Claude Code would run without its deny rules. Correct this in its settings, or update it: ${said}`,
      )
    }
    this.runsOn(message.model)
    // It introduces itself again after a steer.
    if (this.isIntroduced) return
    this.isIntroduced = true
    if (!message.mcp_servers.some(({ name, status }) => name === TOOL_SERVER_NAME && status === 'connected'))
      this.note(NOT_CONNECTED_NOTE)
    const { effort } = this.launch.descriptor
    const applied = effort && (await inquiry.effort())
    if (applied === null) this.note(`Its model takes no effort, so "${effort}" had no effect.`)
    else if (applied !== undefined && applied !== effort)
      this.note(`It ran with the effort "${applied}": its model or its settings do not allow "${effort}".`)
  }

  private async onRetry(retry: Retry): Promise<void> {
    const cause = await this.outage.onRetry(retry)
    if (cause === undefined) return
    this.gaveUp ??= failure(cause, retry.error, this.launch)
    this.givingUp.abort()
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

  private async onStreamEvent(event: StreamEvent, inquiry: Inquiry): Promise<void> {
    if (event.type === 'content_block_delta') return this.turn.progress(event.delta.text)
    if (event.type === 'message_delta') return this.usage.updateRequest(event.usage)
    this.flushParts()
    if (event.type === 'message_stop') return this.usage.endRequest(await inquiry.totals())
    this.runsOn(event.message.model)
    this.usage.beginRequest(this.model, event.message.usage)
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
    const isUnknown = text.includes('No such tool available')
    if (isUnknown && !allowsTool(descriptor.toolFilter, name))
      this.turn.record({ type: 'denied', what: `${ellipsize(oneLine(name), 100)}: not allowed by the tool filter` })
    else if (isUnknown && this.rules.whyNoTool(call.name)) this.denied(id, call.name, call.input)
    else if (call.name === 'Bash' && sandbox !== 'full-access' && REFUSED_BY_SANDBOX.test(text))
      this.denied(id, call.name, call.input)
  }
}
