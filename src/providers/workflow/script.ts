// Runs a workflow's script in QuickJS, as a function from the results that it has had to the calls that it makes.

import { setImmediate } from 'node:timers/promises'
import { messageOf, refusalIn } from '../../runtime/contract/errors.ts'
import type {
  Advance,
  CallResult,
  RunningScript,
  ScriptCall,
  ScriptLine,
  ScriptMeta,
} from '../../runtime/contract/workflow.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { readCall, valueFor } from './calls.ts'
import { type Asked, type FromGuest, fromGuest, type ToGuest } from './guest/messages.ts'
import { LIMITS, type Limits, whyEnded } from './limits.ts'
import { CallOrder } from './order.ts'
import type { Code, Input } from './sandbox/machine.ts'
import { Vm } from './sandbox/vm.ts'
import { metaOf } from './source/meta.ts'
import { codeOf, readSource } from './source/source.ts'

/** It takes one advance at a time. None rejects, and one with an ending has no calls. */
export interface Script extends Pick<RunningScript, 'advance'> {
  /** Also in the middle of an advance, which then ends with an error. */
  close(): Promise<void>
}

/** A call that has no result yet. */
interface OpenCall extends Pick<Asked, 'id' | 'name' | 'phase'> {
  call: ScriptCall['call']
  chars: number
}

/** The runtime gets its turn after this much of a script's output. A message counts for 200 more than its length. */
const SLICE_CHARS = 50_000
const TAMPERED = 'The script has changed a built-in that its calls depend on, such as toJSON. Leave those as they are.'

/** Gives its `meta`. Throws a `Refusal` for a script over 512 KB, and for a syntax error. */
export async function checkScript(source: string): Promise<ScriptMeta> {
  return metaOf(await readSource(source))
}

export function openScript(source: string, args: unknown, limits: Partial<Limits> = {}): Script {
  return new SandboxedScript(source, args, { ...LIMITS, ...limits })
}

const inputOf = (message: ToGuest, body?: Code): Input => ({ json: JSON.stringify(message), body })

class SandboxedScript implements Script {
  private readonly vm: Vm
  private readonly order = new CallOrder<OpenCall>()
  /** By number. */
  private readonly underWay = new Map<number, OpenCall>()
  /** The number of each call that the runtime refused, by its id in the VM. */
  private readonly refused = new Map<number, number>()
  /** What this advance has brought so far. `mistakes` are the errors for calls with bad arguments. */
  private readonly ready: OpenCall[] = []
  private readonly lines: ScriptLine[] = []
  private readonly mistakes: { id: number; error: string }[] = []
  private made = 0
  private openChars = 0
  private ending: Advance['ending']

  constructor(
    private readonly source: string,
    private readonly args: unknown,
    private readonly limits: Limits,
  ) {
    this.vm = new Vm(limits)
  }

  async advance(given?: { number: number; result: CallResult }): Promise<Advance> {
    try {
      if (!this.ending) await this.run(await (given ? this.finish(given.number, given.result) : this.start()))
    } catch (error) {
      this.end('error', refusalIn(error)?.detail ?? `The script's sandbox failed: ${messageOf(error)}. Resume it.`)
    }
    const { ending } = this
    const lines = this.lines.splice(0)
    if (!ending) return { calls: this.ready.splice(0).map((open) => this.make(open)), lines }
    await this.vm.close()
    return { calls: [], lines, ending }
  }

  async close(): Promise<void> {
    this.end('error', 'The script was stopped.')
    await this.vm.close()
  }

  private end(stopReason: 'error' | 'limit', diagnostic: string): void {
    this.ending ??= { stopReason, diagnostic }
  }

  private make(open: OpenCall): ScriptCall {
    const { call, phase } = open
    this.underWay.set(this.made, open)
    return { number: this.made++, call, after: this.order.after(open), ...(phase !== undefined && { phase }) }
  }

  private async start(): Promise<Input> {
    return inputOf({ type: 'start', args: this.args }, await codeOf(this.source))
  }

  private async finish(number: number, result: CallResult): Promise<Input> {
    const open = this.underWay.get(number)
    if (!open) throw new Error(`call ${number} is not under way`)
    this.underWay.delete(number)
    this.openChars -= open.chars
    const settlement = 'settlement' in result ? result.settlement : undefined
    for (const freed of this.order.finish(open, settlement)) this.ready.push(freed)

    const { id, name, call } = open
    const type = 'result'
    if (settlement)
      return inputOf({ type, id, value: valueFor(name, settlement), tokens: settlement.usage?.output_tokens })
    if ('error' in result) this.refused.set(id, number)
    if (!('value' in result) || call.kind !== 'load') return inputOf({ type, id, ...result })
    try {
      return inputOf({ type, id }, await codeOf(String(result.value), call.name))
    } catch (error) {
      const refusal = refusalIn(error)
      // Any other failure may not come again in a replay, so the script must not see it.
      if (!refusal) throw error
      return inputOf({ type, id, error: `workflow(${JSON.stringify(call.name)}): ${refusal.detail}` })
    }
  }

  private async run(input: Input): Promise<void> {
    const { mistakes, limits } = this
    await this.hand([input])
    for (let round = 1; mistakes[0] && !this.ending; round++) {
      if (round < limits.mistakes)
        await this.hand(mistakes.splice(0).map((mistake) => inputOf({ type: 'result', ...mistake })))
      else this.end('limit', `The script made ${round} bad calls in a row. The last: ${mistakes[0].error}`)
    }
    if (this.ending || this.order.size > 0) return
    await this.hand([inputOf({ type: 'stuck' })])
    this.end('error', TAMPERED)
  }

  private async hand(inputs: Input[]): Promise<void> {
    const { output, broke } = await this.vm.run(inputs, this.limits.openChars - this.openChars)
    let slice = 0
    for (const json of output) {
      slice += json.length + 200
      if (slice > SLICE_CHARS) slice = await setImmediate(0)
      if (this.ending) return
      const message = fromGuest.safeParse(parseJson(json)).data
      if (message) this.hear(message, json.length)
      else this.end('error', TAMPERED)
    }
    if (broke) this.end('limit', whyEnded(broke, this.limits))
  }

  private hear(message: FromGuest, chars: number): void {
    const { lineChars, titleChars } = this.limits
    const titleOf = (text: string): string => ellipsize(oneLine(text), titleChars)
    if (message.type === 'returned') this.returned(message.value)
    else if (message.type === 'failed') this.end(message.stopReason, ellipsize(message.diagnostic, lineChars))
    else if (message.type === 'call') {
      const { id, name, phase } = message
      const call = readCall(message)
      if (typeof call === 'string') this.mistakes.push({ id, error: call })
      else this.open({ id, name, phase: phase && titleOf(phase), call, chars })
    } else {
      const text = message.type === 'phase' ? titleOf(message.text) : ellipsize(message.text, lineChars)
      const call = this.refused.get(message.id ?? -1)
      this.lines.push({ kind: message.type, text, ...(call !== undefined && { call }) })
    }
  }

  private open(open: OpenCall): void {
    this.openChars += open.chars
    if (this.order.add(open)) this.ready.push(open)
  }

  private returned(value: unknown): void {
    const unmade = this.order.size - this.underWay.size + this.mistakes.length
    if (unmade > 0) {
      const mistake = this.mistakes[0] ? ` One was also wrong: ${this.mistakes[0].error}` : ''
      const text = `The script ended without awaiting ${unmade} call(s), so they were never made. Await each call, and each function that makes one, as in "return await main()".${mistake}`
      // It has done nothing at all.
      if (this.made === 0 && value === undefined) return this.end('error', text)
      this.lines.push({ kind: 'caught', text })
    }
    this.ending = { value }
  }
}
