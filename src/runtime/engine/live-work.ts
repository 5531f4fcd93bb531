// Keeps what a turn, a check or a landing is doing right now, for those who watch. None of it is logged,
// so that watching does not slow the work.

import { isDeepStrictEqual, stripVTControlCharacters } from 'node:util'
import type { Fact, Part } from '../contract/events.ts'
import type { Now, OpenCall, Wait } from '../contract/now.ts'
import type { LiveFeed } from '../contract/provider.ts'
import type { Context } from '../contract/settings.ts'
import { parseJson } from '../util/lines.ts'
import { ellipsize, ending, head } from '../util/text.ts'
import { withoutSecrets } from '../contract/diagnostic.ts'

const TEXT_CHARS = 32_000
const OUTPUT_CHARS = 4000
const LINE_CHARS = 500
const MOST_CALLS = 20
/** Kept beyond what is shown, so that a secret which the cut falls in is still found. */
const MARGIN_CHARS = 4000

/** The end of a text that keeps growing. */
class GrowingText {
  text = ''
  length = 0

  constructor(private readonly shownChars: number) {}

  add(more: string): void {
    const kept = this.shownChars + MARGIN_CHARS
    this.length += more.length
    this.text += more
    // Not on each addition, since a cut copies the text.
    if (this.text.length > 2 * kept) this.text = this.text.slice(-kept)
  }

  /** The margin is never shown, also where `clean` makes the rest shorter. */
  shown(clean: (text: string) => string, chars = this.shownChars): string {
    const text = this.text.slice(-(chars + MARGIN_CHARS))
    const margin = text.length < this.length ? clean(text.slice(0, MARGIN_CHARS)).length : 0
    return ending(
      clean(text)
        .slice(margin)
        .replace(/^[\udc00-\udfff]/, ''),
      chars,
    )
  }
}

/** As a terminal would leave it: a progress bar that redraws its line shows once. */
function asOnScreen(output: string): string {
  const lines = stripVTControlCharacters(output).split('\n')
  return lines.map((line) => line.split('\r').findLast(Boolean) ?? '').join('\n')
}

interface Running {
  call: Extract<Part, { type: 'tool-call' }>
  startedAt: number
  output: GrowingText
}

export class LiveWork implements LiveFeed {
  private streamed = new GrowingText(TEXT_CHARS)
  private readonly running = new Map<string, Running>()
  /** The innermost is the last. */
  private readonly waits: { wait: Wait; output: GrowingText }[] = []
  private retry?: Wait
  private lastCall?: Running['call']

  get wait(): Wait | undefined {
    return this.waits.at(-1)?.wait ?? this.retry
  }

  get hasCalls(): boolean {
    return this.running.size > 0
  }

  get callCount(): number {
    return this.running.size
  }

  get hasText(): boolean {
    return this.streamed.length > 0
  }

  text(more: string): void {
    if (more === '') return
    this.retry = undefined
    this.streamed.add(more)
  }

  dropText(): void {
    if (this.hasText) this.streamed = new GrowingText(TEXT_CHARS)
  }

  output(callId: string, text: string, { isWhole = false } = {}): void {
    const running = this.running.get(callId)
    if (running && isWhole) running.output = new GrowingText(OUTPUT_CHARS)
    running?.output.add(text)
  }

  callWith(input: unknown): string | undefined {
    return [...this.running.values()].find(({ call }) => isDeepStrictEqual(parseJson(call.input), input))?.call.id
  }

  retrying(cause: string): void {
    this.dropText()
    this.retry = { for: 'model', since: this.retry?.since ?? Date.now(), cause }
  }

  /** What the log now has is no longer shown here. */
  logged(fact: Fact): void {
    if (fact.type === 'tool-result') {
      this.lastCall = this.running.get(fact.id)?.call
      this.running.delete(fact.id)
    }
    if (fact.type !== 'assistant') return
    this.retry = undefined
    this.dropText()
    for (const call of fact.parts) {
      if (call.type === 'tool-call')
        this.running.set(call.id, { call, startedAt: Date.now(), output: new GrowingText(OUTPUT_CHARS) })
    }
  }

  /** Shows `wait` until `work` ends, with what `work` prints. */
  async during<Result>(wait: Wait, work: (print: (text: string) => void) => Promise<Result>): Promise<Result> {
    const entry = { wait: { since: Date.now(), ...wait }, output: new GrowingText(OUTPUT_CHARS) }
    this.waits.push(entry)
    try {
      return await work((text) => entry.output.add(text))
    } finally {
      this.waits.splice(this.waits.indexOf(entry), 1)
    }
  }

  now(context: Context, textChars = TEXT_CHARS): Now {
    const clean = (text: string): string => withoutSecrets(text, context)
    const line = (text: string): string => ellipsize(clean(head(text, LINE_CHARS + MARGIN_CHARS)), LINE_CHARS)
    const printed = (output: GrowingText): { output?: string } =>
      output.length > 0 ? { output: output.shown((text) => clean(asOnScreen(text))) } : {}
    const calls = [...this.running.values()].slice(0, MOST_CALLS).map(
      ({ call: { id, name, input }, startedAt, output }): OpenCall => ({
        id,
        name: line(name),
        input: line(input),
        started_at: startedAt,
        ...printed(output),
      }),
    )
    const { output } = this.waits.at(-1) ?? {}
    const { streamed, wait, lastCall } = this
    return {
      ...(streamed.length > 0 && { text: streamed.shown(clean, textChars) }),
      ...(streamed.length > textChars && { text_skipped: streamed.length - textChars }),
      calls,
      ...(lastCall && { last_call: { name: line(lastCall.name), input: line(lastCall.input) } }),
      ...(wait && {
        wait: {
          ...wait,
          ...(wait.cause !== undefined && { cause: line(wait.cause) }),
          ...(wait.command !== undefined && { command: line(wait.command) }),
          ...(output && printed(output)),
        },
      }),
    }
  }
}
