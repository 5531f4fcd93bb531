// JSON-RPC with a child process, one message per line of its stdin and stdout.

import { JSONRPCClient, JSONRPCErrorCode } from 'json-rpc-2.0'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import { inMb, messageLimit } from '../../runtime/contract/response-limits.ts'
import { untilAborted } from '../../runtime/util/in-time.ts'
import { jsonLine, onLines, parseJson } from '../../runtime/util/lines.ts'
import { ellipsize, head, oneLine } from '../../runtime/util/text.ts'
import { describeExit, type WatchedProcess } from './spawn.ts'

/** What a request rejects with when the program answers with an error. */
export { JSONRPCErrorException as RpcError } from 'json-rpc-2.0'

export const MAX_LINE_CHARS = messageLimit(64)
export const LINE_TOO_LONG = `sent a message of over ${inMb(MAX_LINE_CHARS)}, which is the limit, and was stopped`
/** A banner or a log line is skipped. This many in a row mean that the program speaks another protocol. */
const MAX_STRAY_LINES = 200

const id = z.union([z.string(), z.number()])
const frame = z.union([
  z.object({ id: id.optional(), method: z.string(), params: z.unknown().optional() }),
  z.object({ id, error: z.object({ code: z.number(), message: z.string(), data: z.unknown().optional() }) }),
  z.object({ id, result: z.unknown() }),
])

export interface RpcHandlers {
  /** Called in order of arrival. It can run before the caller has seen a reply that arrived just ahead of it. */
  notification(method: string, params: unknown): void
  /** Returns the result or a promise of it, or undefined if there is no such method. */
  request?(method: string, params: unknown): unknown
}

export interface Rpc {
  /** Rejects with an `RpcError`, with the reason of `signal`, or with the error from `ended`. */
  request(method: string, params: unknown, signal?: AbortSignal): Promise<unknown>
  notify(method: string, params?: unknown): void
  /** Resolves when the program has exited, with an error that says why. */
  ended: Promise<Error>
}

/** Sends and receives raw messages, and skips other output. `name` is how error messages refer to the program. */
export function connectLines(
  name: string,
  program: WatchedProcess,
  receive: (message: z.infer<typeof frame>) => void,
): { send: (message: object) => void; ended: Promise<Error> } {
  let strayLines: string[] = []
  let stopCause: string | undefined
  const stopProgram = (why: string): void => {
    stopCause ??= why
    void program.kill()
  }

  onLines(program.stdout, {
    maxChars: () => MAX_LINE_CHARS,
    tooLong: () => stopProgram(LINE_TOO_LONG),
    line(text) {
      if (stopCause) return
      const message = frame.safeParse(parseJson(text)).data
      if (!message) {
        if (strayLines.push(head(text, 1000)) >= MAX_STRAY_LINES)
          stopProgram('does not speak the protocol, and was stopped')
        return
      }
      strayLines = []
      try {
        receive(message)
      } catch (error) {
        stopProgram(`sent a message that could not be handled (${messageOf(error)}), and was stopped`)
      }
    },
  })

  const ended = program.exited.then((exit) => {
    const printed = strayLines[0] === undefined ? '' : ` It printed "${ellipsize(oneLine(strayLines[0]), 200)}".`
    return new Error(`${name} ${stopCause ?? describeExit(exit, program.stderrTail())}.${printed}`)
  })
  return { send: (message) => void program.stdin.write(jsonLine(message)), ended }
}

/** Requests and notifications over `connectLines`. */
export function connectRpc(name: string, program: WatchedProcess, handlers: RpcHandlers): Rpc {
  const { send, ended } = connectLines(name, program, receive)
  const client = new JSONRPCClient(send)
  let exitError: Error | undefined

  function receive(message: z.infer<typeof frame>): void {
    if (!('method' in message)) return client.receive({ jsonrpc: '2.0', ...message })
    if (message.id === undefined) return handlers.notification(message.method, message.params)
    const unknown = { code: JSONRPCErrorCode.MethodNotFound, message: `${message.method} is not supported` }
    void Promise.resolve(handlers.request?.(message.method, message.params))
      .then(
        (result) => (result === undefined ? { error: unknown } : { result }),
        (error) => ({ error: { code: JSONRPCErrorCode.InternalError, message: messageOf(error) } }),
      )
      .then((reply) => send({ jsonrpc: '2.0', id: message.id, ...reply }))
  }

  void ended.then((why) => {
    exitError = why
    client.rejectAllPendingRequests(why.message)
  })

  return {
    ended,
    notify: (method, params) => client.notify(method, params),
    async request(method, params, signal) {
      signal?.throwIfAborted()
      if (exitError) throw exitError
      return untilAborted(client.request(method, params), signal).catch((error) => Promise.reject(exitError ?? error))
    },
  }
}
