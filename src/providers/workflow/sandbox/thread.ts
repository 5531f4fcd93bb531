import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Worker } from 'node:worker_threads'
import { OWN_FOLDER, packageFolder } from '../../../runtime/util/build.ts'
import { NAME_HELPER } from '../guest/prelude.ts'
import { timeThread } from './cpu-clock.ts'
import { makeMachine, type Operations } from './machine.ts'

/** As text, since a thread cannot load our source, and would load most of a bundle. */
const MAIN = `${NAME_HELPER}
const { parentPort, workerData: { library, wasm, ...shared } } = require('node:worker_threads')
const ready = Promise.all([import(library), WebAssembly.compile(require('node:fs').readFileSync(wasm))]).then(
  ([library, wasm]) => (${makeMachine.toString()})({ library, wasm, ...shared, zlib: require('node:zlib'), Script: require('node:vm').Script }))
parentPort.on('message', async ({ name, request }) => {
  const reply = await (await ready)[name](request)
  parentPort.postMessage({ reply }, reply?.bytes ? [reply.bytes.buffer] : [])
})`

/** QuickJS looks for no interrupt inside a built-in function, so after this much more time its thread is ended. */
const GRACE_MS = 500
/** Making a call is our work, so it earns this much time. Its memory bounds how many a script can make. */
const MS_PER_CALL = 1
/** Enough that the VM's own limit on its stack comes first. */
const STACK_MB = 32

/** The thread was ended, since its time was up and it did not stop. */
export class Overrun extends Error {
  override readonly message = 'The script took too much CPU time'
}

/** A thread with QuickJS in it. It takes one request at a time, and keeps the process alive only meanwhile. */
export class Thread {
  private readonly stop = new Int32Array(new SharedArrayBuffer(4))
  private readonly calls = new Int32Array(new SharedArrayBuffer(4))
  private readonly worker: Worker
  private waiter?: { resolve: (reply: never) => void; reject: (error: Error) => void }
  private endedBy?: Error

  constructor() {
    const folder = packageFolder('quickjs-wasi', OWN_FOLDER)
    const library = pathToFileURL(join(folder, 'dist/index.js')).href
    this.worker = new Worker(MAIN, {
      eval: true,
      execArgv: [],
      env: {},
      resourceLimits: { stackSizeMb: STACK_MB },
      workerData: { library, wasm: join(folder, 'quickjs.wasm'), stop: this.stop, calls: this.calls },
    })
    this.worker.on('message', ({ reply }: { reply: never }) => this.waiter?.resolve(reply))
    this.worker.on('error', (error) => void this.end(error))
    this.worker.on('exit', () => void this.end(new Error("The script's thread has exited")))
    this.worker.unref()
  }

  get hasEnded(): boolean {
    return this.endedBy !== undefined
  }

  async ask<Name extends keyof Operations>(
    name: Name,
    request: Parameters<Operations[Name]>[0],
    cpuSeconds = Infinity,
  ): Promise<Awaited<ReturnType<Operations[Name]>>> {
    if (this.endedBy) throw this.endedBy
    for (const shared of [this.stop, this.calls]) Atomics.store(shared, 0, 0)
    // A parked VM is moved, since a copy would stay in the runtime's memory until some later collection.
    const moved = 'from' in request && typeof request.from === 'object' ? [request.from.bytes.buffer] : []
    let stoppedAt: number | undefined
    const stopTiming = timeThread(this.worker, (usedMs) => {
      if (usedMs < cpuSeconds * 1000 + Atomics.load(this.calls, 0) * MS_PER_CALL) return
      Atomics.store(this.stop, 0, 1)
      stoppedAt ??= usedMs
      if (usedMs > stoppedAt + GRACE_MS) void this.end(new Overrun())
    })
    try {
      return await new Promise<never>((resolve, reject) => {
        this.waiter = { resolve, reject }
        this.worker.postMessage({ name, request }, moved as ArrayBuffer[])
      })
    } finally {
      this.waiter = undefined
      stopTiming()
    }
  }

  /** The request under way rejects with `cause`. */
  async end(cause = new Error("The script's thread was ended")): Promise<void> {
    this.endedBy ??= cause
    this.waiter?.reject(this.endedBy)
    await this.worker.terminate()
  }
}
