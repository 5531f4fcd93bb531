// Runs a workflow's script in QuickJS, as a function from the results that it has had to the calls that it makes.

import { setImmediate } from 'node:timers/promises'
import { asRefusal, messageOf, refusalIn } from '../../runtime/contract/errors.ts'
import type { CallResult, ScriptCall, ScriptLine } from '../../runtime/contract/workflow.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { readCall, valueFor } from './calls.ts'
import { type Asked, fromGuest, type ToGuest } from './guest/messages.ts'
import { LIMITS, type Limits, megabytes } from './limits.ts'
import { CallOrder } from './order.ts'
import type { Code } from './sandbox/machine.ts'
import { type Input, type Ran, Vm } from './sandbox/vm.ts'
import { codeOf, type Meta, metaOf, readSource } from './source.ts'

export interface Advance {
  calls: ScriptCall[]
  lines: ScriptLine[]
  /** It comes with no calls. `value` is undefined if the script returned nothing. */
  ending?: { value: unknown } | { stopReason: 'error' | 'limit'; diagnostic: string }
}

export interface Script {
  /**
   * First with no result, and one at a time. Runs until the script waits or ends. The same results in the same order
   * always give the same.
   */
  advance(given?: { number: number; result: CallResult }): Promise<Advance>
  /** Also in the middle of an advance, which then ends with an error. */
  close(): Promise<void>
}

type Ending = NonNullable<Advance['ending']>

/** A call that has no result yet. */
interface OpenCall extends Pick<Asked, 'id' | 'name' | 'phase'> {
  call: ScriptCall['call']
  chars: number
  /** How many calls with no child's work led to it, one after another. */
  idleCalls: number
}

/** The runtime gets its turn after this much of a script's output. */
const SLICE_CHARS = 50_000
const TAMPERED = 'The script has changed a built-in that its calls depend on, such as toJSON. Leave those as they are.'

/** Gives its `meta`. Throws a `Refusal` for a script over 512 KB, and for a syntax error. */
export async function checkScript(source: string): Promise<Meta> {
  return metaOf(await readSource(source))
}

export function openScript(source: string, args: unknown, limits: Partial<Limits> = {}): Script {
  return new RunningScript(source, args, { ...LIMITS, ...limits })
}

const inputOf = (message: ToGuest, body?: Code): Input => ({ json: JSON.stringify(message), body })

function diagnosticOf({ limit, stack = '' }: NonNullable<Ran['broke']>, limits: Limits): string {
  const [, name, line] = /[( ]script(?: (".*"))?:(\d+):\d+\)?$/m.exec(stack) ?? []
  const where = line === undefined ? '' : `, near line ${line}${name === undefined ? '' : ` of ${name}`}`
  const causes = {
    cpu: `ran for ${limits.cpuSeconds} s of CPU time without waiting for a call${where}. Look for an endless loop, or a regular expression that backtracks`,
    memory: `needed more than ${megabytes(limits.memoryBytes)} of memory${where}. Look for an endless loop, or keep less: ask agents for shorter answers`,
    room: `has over ${megabytes(limits.openChars)} of calls under way at once${where}. Name files instead of quoting them, or await the calls in batches`,
    stack: 'ran out of stack. Its recursion is endless or too deep: use a loop',
  }
  return `The script ${causes[limit]}.`
}

class RunningScript implements Script {
  private readonly vm: Vm
  private readonly order = new CallOrder<OpenCall>()
  /** By number. The others are held back in `order`. */
  private readonly underWay = new Map<number, OpenCall>()
  /** The number of each call that the runtime refused, by its id in the VM. */
  private readonly refused = new Map<number, number>()
  private made = 0
  private openChars = 0
  private ending?: Ending

  constructor(
    private readonly source: string,
    private readonly args: unknown,
    private readonly limits: Limits,
  ) {
    this.vm = new Vm(limits)
  }

  async advance(given?: { number: number; result: CallResult }): Promise<Advance> {
    const lines: ScriptLine[] = []
    const ready: OpenCall[] = []
    try {
      if (!this.ending) await this.run(given, ready, lines)
    } catch (error) {
      this.end('error', refusalIn(error)?.detail ?? `The script's sandbox failed: ${messageOf(error)}.`)
    }
    const { ending } = this
    if (!ending) return { calls: ready.map((open) => this.make(open)), lines }
    await this.vm.close()
    const unmade = this.order.size - this.underWay.size
    if ('value' in ending && unmade > 0) {
      const text = `The script returned without awaiting ${unmade} of its calls, so they were not made.`
      lines.push({ kind: 'caught', text })
    }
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

  private async run(given: Parameters<Script['advance']>[0], ready: OpenCall[], lines: ScriptLine[]): Promise<void> {
    let inputs: Input[]
    let idleCalls = 0
    if (given) {
      const { number, result } = given
      const open = this.underWay.get(number)
      if (!open) throw new Error(`it was given a result for call ${number}, which is not under way`)
      this.underWay.delete(number)
      this.openChars -= open.chars
      const settlement = 'settlement' in result ? result.settlement : undefined
      for (const freed of this.order.finish(open, settlement)) ready.push(freed)
      if ('error' in result) this.refused.set(open.id, number)
      if (!settlement) idleCalls = open.idleCalls + 1
      inputs = [await this.resultFor(open, result)]
    } else inputs = [inputOf({ type: 'start', args: this.args }, codeOf(await readSource(this.source)))]

    // Calls that are refused here get their errors within this advance.
    for (; inputs.length > 0 && !this.ending; idleCalls++) inputs = await this.hand(inputs, idleCalls, ready, lines)
    if (this.ending || this.order.size > 0) return
    await this.hand([inputOf({ type: 'stuck' })], 0, ready, lines)
    this.end('error', TAMPERED)
  }

  private async resultFor({ id, name, call }: OpenCall, result: CallResult): Promise<Input> {
    const type = 'result'
    if ('settlement' in result) {
      const { usage, repeated } = result.settlement
      return inputOf({
        type,
        id,
        value: valueFor(name, result.settlement),
        tokens: repeated ? 0 : usage?.output_tokens,
      })
    }
    if ('error' in result || call.kind !== 'load') return inputOf({ type, id, ...result })
    try {
      return inputOf({ type, id }, codeOf(await readSource(String(result.value)), call.name))
    } catch (error) {
      // Any other failure may not come again in a replay.
      if (!refusalIn(error)) throw error
      return inputOf({ type, id, error: `workflow(${JSON.stringify(call.name)}): ${asRefusal(error).detail}` })
    }
  }

  /** Runs the VM on `inputs`, and gives the errors for the calls that it may not make. */
  private async hand(inputs: Input[], idleCalls: number, ready: OpenCall[], lines: ScriptLine[]): Promise<Input[]> {
    const { limits } = this
    const { output, broke } = await this.vm.run(inputs, limits.openChars - this.openChars)
    const errors: Input[] = []
    let slice = 0
    for (const json of output) {
      slice += json.length + 200
      if (slice > SLICE_CHARS) slice = await setImmediate(0)
      if (this.ending) break
      const message = fromGuest.safeParse(parseJson(json)).data
      if (!message) this.end('error', TAMPERED)
      else if (message.type === 'returned') this.ending = { value: message.value }
      else if (message.type === 'failed') this.end(message.stopReason, ellipsize(message.diagnostic, limits.lineChars))
      else if (message.type !== 'call') {
        const text = message.type === 'phase' ? this.titleOf(message.text) : ellipsize(message.text, limits.lineChars)
        const call = message.id === undefined ? undefined : this.refused.get(message.id)
        lines.push({ kind: message.type, text, ...(call !== undefined && { call }) })
      } else if (!broke) {
        const { id, name, phase } = message
        const call = readCall(message)
        if (idleCalls >= limits.idleCalls) {
          const cause = `The script made ${idleCalls} calls in a row that were refused or only read, the last to ${name}().`
          this.end('limit', `${cause} Look for an endless loop.${typeof call === 'string' ? ` ${call}` : ''}`)
        } else if (typeof call === 'string') errors.push(inputOf({ type: 'result', id, error: call }))
        else {
          const open = { id, name, phase: phase && this.titleOf(phase), call, chars: json.length, idleCalls }
          this.openChars += open.chars
          if (this.order.add(open)) ready.push(open)
        }
      }
    }
    if (broke) this.end('limit', diagnosticOf(broke, limits))
    return errors
  }

  private titleOf(text: string): string {
    return ellipsize(oneLine(text), this.limits.titleChars)
  }
}
