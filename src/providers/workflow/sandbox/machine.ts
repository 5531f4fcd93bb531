// What a thread does with QuickJS. It holds one script's VM at a time.

import type { Script as NodeScript } from 'node:vm'
import type * as Zlib from 'node:zlib'
import type * as Library from 'quickjs-wasi'
import type { Guest } from '../guest/messages.ts'

export interface Code {
  text: string
  /** What a stack calls it. */
  name: string
}

/** A `ToGuest`, and the body that goes with it. */
export interface Input {
  json: string
  body?: Code
}

/** A script's VM while no thread has it. */
export interface Parked {
  bytes: Uint8Array
  isDeflated: boolean
  guest: number
}

/** The limit that ended a script, and where. */
export interface Broke {
  limit: 'cpu' | 'memory' | 'room' | 'stack'
  stack?: string
}

interface Fault {
  message: string
  line?: number
}

export interface Operations {
  /** Only parses. `column` counts bytes from 1. `clearer` is V8's opinion, whose lines and words are more exact. */
  parse(request: { text: string }): Promise<(Fault & { column?: number; clearer?: Fault }) | undefined>
  /** In a VM of its own. Gives nothing unless the result is a string. */
  evaluate(request: { text: string; memoryBytes: number }): Promise<string | undefined>
  /** Hands over each input, and runs the jobs that follow from it. The output may have `room` characters. */
  run(request: {
    /** Unless the thread has the VM: a new one's prelude, or a parked one. */
    from?: string | Parked
    inputs: Input[]
    memoryBytes: number
    room: number
  }): Promise<{ output: string[]; broke?: Broke }>
  park(request: object): Promise<Parked>
}

export interface Parts {
  library: typeof Library
  wasm: Library.QuickJSOptions['wasm']
  Script: typeof NodeScript
  zlib: typeof Zlib
  /** The runtime sets it to 1 when the time is up. */
  stop: Int32Array
  /** Counts the calls that the script makes. */
  calls: Int32Array
}

/** It is sent to the thread as text, so it can use nothing around it. */
export function makeMachine({ library, wasm, Script, zlib, stop, calls }: Parts): Operations {
  type Handle = Library.JSValueHandle
  const { QuickJS, EvalFlags, JSException, MAX_STACK_SIZE } = library
  /** A small VM is mostly zeros. A large one would take too long. */
  const MOST_DEFLATED = 2 * 2 ** 20
  /** A script chooses the names in its stack, and the runtime's thread searches it. */
  const STACK_CHARS = 2000
  let parser: Library.QuickJS | undefined
  let held: { vm: Library.QuickJS; guest: Handle; memoryBytes: number } | undefined
  let output: string[] = []
  let room = 0
  let broke: Broke | undefined
  /** By promise. The VM hears of them between jobs, since it may have no stack left when one is rejected. */
  const rejections = new Map<number, { promise: Handle; reason: Handle; isHandled: boolean }>()

  const isCall = (json: string): boolean => json.startsWith('{"type":"call"')
  const isStopped = (): boolean => Atomics.load(stop, 0) === 1

  /**
   * With no room for its own error QuickJS throws null, which a script can catch. A VM's memory never shrinks, so its
   * size still shows that it was full.
   */
  function hasBroken(): boolean {
    if (held && held.vm.getLinearMemorySize() > held.memoryBytes) broke ??= { limit: 'memory' }
    return broke !== undefined
  }

  function optionsFor(memoryLimit?: number): Library.QuickJSOptions {
    return {
      wasm,
      memoryLimit,
      maxStackSize: MAX_STACK_SIZE,
      timezoneOffset: 0,
      interruptHandler: () => hasBroken() || isStopped(),
      wasi: (memory) => ({
        clock_time_get(_clock: number, _precision: bigint, at: number) {
          new DataView(memory.buffer).setBigUint64(at, 0n, true)
          return 0
        },
      }),
    }
  }

  function onUnhandledRejection(promise: Handle, reason: Handle, isHandled: boolean): void {
    // A promise's executor turns even the errors that no script can catch into a rejection.
    if (reason.vm._getExports().qjs_is_uncatchable_error(reason.ptr))
      broke ??= { limit: isStopped() ? 'cpu' : 'memory' }
    if (hasBroken()) return
    const earlier = rejections.get(promise.identity)
    rejections.delete(promise.identity)
    earlier?.promise.dispose()
    earlier?.reason.dispose()
    if (!earlier) rejections.set(promise.identity, { promise: promise.dup(), reason: reason.dup(), isHandled })
  }

  function emit(this: Handle, json: Handle): Handle {
    const text = json.toString()
    room -= text.length
    if (room < 0) broke ??= { limit: 'room' }
    if (!hasBroken()) output.push(text)
    if (isCall(text)) Atomics.add(calls, 0, 1)
    return this.vm.undefined
  }

  async function take(from: string | Parked, memoryBytes: number): Promise<NonNullable<typeof held>> {
    const options = { ...optionsFor(memoryBytes), onUnhandledRejection }
    if (typeof from === 'string') {
      const vm = await QuickJS.create(options)
      const guest = vm.callFunction(vm.evalCode(from, 'prelude'), vm.undefined, vm.newFunction('emit', emit))
      return { vm, guest, memoryBytes }
    }
    const bytes = from.isDeflated ? zlib.inflateRawSync(from.bytes, { chunkSize: MOST_DEFLATED }) : from.bytes
    const vm = await QuickJS.restore(QuickJS.deserializeSnapshot(bytes), options)
    vm.registerHostCallback('emit', emit)
    return { vm, guest: vm.importHandle(from.guest), memoryBytes }
  }

  function give({ vm, guest, memoryBytes }: NonNullable<typeof held>, { json, body }: Input): void {
    const call = (name: keyof Guest, ...given: Handle[]): void => {
      guest.getProp(name).consume((method) => vm.callFunction(method, guest, ...given).dispose())
      for (const handle of given) handle.dispose()
    }
    // QuickJS collects cycles only once its memory has grown by half, which may be past the limit.
    vm.gcThreshold = Math.min(vm.gcThreshold, Math.floor((vm.getAllocatedSize() + memoryBytes) / 2))
    call('receive', vm.newString(json), body ? vm.evalCode(body.text, body.name) : vm.undefined)
    while (!broke && vm.hasPendingJob()) vm.executePendingJobs(1000)
    if (hasBroken()) return
    for (const { promise, reason, isHandled } of rejections.values())
      call('track', promise, reason, isHandled ? vm.true : vm.false)
    rejections.clear()
    call('rest')
  }

  function limitOf(error: unknown): Broke {
    const stack = error instanceof JSException ? error.stack?.slice(0, STACK_CHARS) : undefined
    if (hasBroken() || isStopped()) return { limit: broke?.limit ?? 'cpu', stack }
    // The thread's own stack can run out before the VM's does.
    if (error instanceof RangeError) return { limit: 'stack' }
    if (error instanceof JSException && (error.handle.isNull || error.name === 'InternalError'))
      return { limit: 'memory', stack }
    throw error
  }

  function faultInV8(text: string): Fault | undefined {
    try {
      new Script(text, { filename: 'script' })
      return undefined
    } catch (error) {
      const { message, stack = '' } = error as Error
      const line = /^script:(\d+)/.exec(stack)?.[1]
      return line === undefined ? undefined : { message, line: Number(line) }
    }
  }

  function drop(): void {
    // Its memory goes with it, so no handle needs freeing.
    held = undefined
    rejections.clear()
    broke = undefined
  }

  return {
    async parse({ text }) {
      parser ??= await QuickJS.create(optionsFor())
      try {
        parser.evalCode(text, 'script', EvalFlags.COMPILE_ONLY).dispose()
        return undefined
      } catch (error) {
        // Any other error has ended that VM.
        if (!(error instanceof JSException)) parser = undefined
        else error.dispose()
        const { message, stack = '' } = error as Error
        const [line, column] = /script:(\d+):(\d+)/.exec(stack)?.slice(1).map(Number) ?? []
        return { message, line, column, clearer: faultInV8(text) }
      }
    },
    async evaluate({ text, memoryBytes }) {
      const vm = await QuickJS.create(optionsFor(memoryBytes))
      try {
        const result = vm.evalCode(text)
        return result.isString ? result.toString() : undefined
      } catch {
        return undefined
      }
    },
    async run({ from, inputs, memoryBytes, ...request }) {
      output = []
      room = request.room
      if (from !== undefined) held = await take(from, memoryBytes)
      try {
        for (const input of inputs) if (held && !broke) give(held, input)
      } catch (error) {
        broke = limitOf(error)
      }
      if (!hasBroken()) return { output: output.splice(0) }
      // Its last lines may show what it was doing. Its calls will not be made.
      const reply = { output: output.splice(0).filter((json) => !isCall(json)), broke }
      drop()
      return reply
    },
    async park() {
      if (!held) throw new Error('The thread holds no script')
      const guest = held.vm.exportHandle(held.guest)
      const bytes = held.vm.snapshotBytes()
      drop()
      const isDeflated = bytes.length < MOST_DEFLATED
      return { guest, isDeflated, bytes: isDeflated ? new Uint8Array(zlib.deflateRawSync(bytes, { level: 1 })) : bytes }
    },
  }
}
