// Calls between the runtime and a runner, one line each. The runtime's calls are all async, so that no runner can stall
// it. A runner blocks until the runtime's function has returned, so that `Turn.record` and the like work as they do in
// the runtime's own process. A runner is of the runtime's own build, so the two need no protocol of releases.

import { setMaxListeners } from 'node:events'
import { Refusal, refusalIn } from '../../runtime/contract/errors.ts'
import { type Callable, type SentSignal, Transfer } from './transfer.ts'

/** `later` answers a call whose function has returned a promise. `id` is that of a call, a signal or a function. */
type Kind = 'call' | 'later' | 'return' | 'throw' | 'abort' | 'release'

interface Message {
  kind: Kind
  id: number
  json: string
}

export interface ChannelOptions {
  send(line: string): void
  /** The function that the other side reaches with `Channel.call`. */
  serve?: Callable
  /** In a runner: blocks until the next line has come, and returns it. */
  next?(): string
  /** The other side hangs up on a longer line, so a call or an answer that needs one fails by itself instead. */
  maxChars?: number
}

function messageIn(line: string): Message {
  const [head = '', kind, id] = /^(\w+) (\d+) /.exec(line) ?? []
  return { kind: kind as Kind, id: Number(id), json: line.slice(head.length) }
}

function tooLarge(maxChars: number): Refusal {
  return new Refusal(
    'LIMIT_EXCEEDED',
    `More than ${Math.round(maxChars / 2 ** 20)} MB cannot be passed to the runtime at once. Attach less, or start a new agent instead of a fork.`,
  )
}

export class Channel {
  private readonly transfer = new Transfer({
    call: (target, args) => this.callTarget(target, args),
    release: (id) => this.send('release', id),
  })
  private lastId = 0
  private readonly open = new Map<number, (answer: Message) => void>()
  /** The stand-ins for the signals of the calls that are being answered. */
  private readonly signals = new Map<number, AbortController>()
  /** What came while a call blocked. */
  private readonly backlog: Message[] = []
  private closedBy?: Error

  constructor(private readonly options: ChannelOptions) {
    this.transfer.lent.set(0, options.serve)
  }

  call(...args: unknown[]): unknown {
    return this.callTarget(0, args)
  }

  receive(line: string): void {
    this.backlog.push(messageIn(line))
    this.handleBacklog()
  }

  /** Every call of ours rejects with `error`, and every one of theirs is aborted. */
  close(error: Error): void {
    this.closedBy = error
    for (const [id, settle] of this.open) settle({ kind: 'throw', id, json: '' })
    this.open.clear()
    for (const controller of this.signals.values()) controller.abort(error)
    this.transfer.lent.clear()
  }

  private send(kind: Kind, id: number, json = ''): void {
    const { maxChars = Infinity } = this.options
    const line = `${kind} ${id} ${json}`
    if (line.length > maxChars) throw tooLarge(maxChars)
    if (!this.closedBy) this.options.send(line)
  }

  /** A signal is followed for as long as the call that carries it, which `undos` ends. */
  private encode(value: unknown, undos: (() => void)[] = []): string {
    return this.transfer.encode(value, (signal): SentSignal => {
      const id = ++this.lastId
      const abort = (): void => this.send('abort', id, this.encode(signal.reason))
      signal.addEventListener('abort', abort)
      undos.push(() => signal.removeEventListener('abort', abort))
      return signal.aborted ? { id, reason: [signal.reason] } : { id }
    })
  }

  private decode(json: string, undos: (() => void)[] = []): unknown {
    return this.transfer.decode(json, ({ id, reason }) => {
      const controller = new AbortController()
      if (reason) controller.abort(reason[0])
      setMaxListeners(Infinity, controller.signal)
      this.signals.set(id, controller)
      undos.push(() => this.signals.delete(id))
      return controller.signal
    })
  }

  private callTarget(target: number, args: unknown[]): unknown {
    const id = ++this.lastId
    const undos: (() => void)[] = []
    const outcomeOf = ({ kind, json }: Message): unknown => {
      for (const undo of undos) undo()
      if (this.closedBy) throw this.closedBy
      if (kind === 'throw') throw this.decode(json)
      return this.decode(json)
    }
    this.send('call', id, this.encode([target, args], undos))
    const first = this.blockFor(id)
    if (first && first.kind !== 'later') return outcomeOf(first)
    const outcome = new Promise((resolve, reject) => {
      // Read at once: the next line may release an error that this one refers to.
      const settle = (answer: Message): void => {
        try {
          resolve(outcomeOf(answer))
        } catch (error) {
          reject(error)
        }
      }
      if (this.closedBy) settle({ kind: 'throw', id, json: '' })
      else this.open.set(id, settle)
    })
    // The caller of a listener does not know that it has become async.
    outcome.catch(() => {})
    return outcome
  }

  /** An abort is passed on at once, since `Turn.step` must have aborted its signal when it returns. */
  private blockFor(call: number): Message | undefined {
    const { options, backlog } = this
    if (!options.next) return undefined
    for (;;) {
      // A listener of that abort may have made a call of its own, and met this answer.
      const at = backlog.findIndex(({ kind, id }) => id === call && ['later', 'return', 'throw'].includes(kind))
      if (at !== -1) {
        if (backlog.length > 1) setImmediate(() => this.handleBacklog())
        return backlog.splice(at, 1)[0]
      }
      const message = messageIn(options.next())
      if (message.kind === 'abort' && this.signals.has(message.id)) this.handle(message)
      else backlog.push(message)
    }
  }

  private handleBacklog(): void {
    for (let message = this.backlog.shift(); message; message = this.backlog.shift()) this.handle(message)
  }

  private handle(message: Message): void {
    const { kind, id, json } = message
    if (kind === 'call') this.answer(message)
    else if (kind === 'abort') this.signals.get(id)?.abort(this.decode(json))
    else if (kind === 'release') this.transfer.lent.delete(id)
    else if (kind !== 'later') {
      this.open.get(id)?.(message)
      this.open.delete(id)
    }
  }

  private answer({ id, json }: Message): void {
    const undos: (() => void)[] = []
    const end = (kind: Kind, value: unknown): void => {
      for (const undo of undos) undo()
      this.send(kind, id, this.encode(value))
    }
    const fail = (error: unknown): void =>
      end('throw', error instanceof Error ? error : (refusalIn(error) ?? new Error(String(error))))
    try {
      const [target, args] = this.decode(json, undos) as [number, unknown[]]
      const result = (this.transfer.lent.get(target) as Callable)(...args)
      if (!(result instanceof Promise)) return end('return', result)
      this.send('later', id)
      result.then((value) => end('return', value)).catch(fail)
    } catch (error) {
      fail(error)
    }
  }
}
