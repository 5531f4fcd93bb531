import { JSONRPCClient, JSONRPCErrorCode } from 'json-rpc-2.0'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import { jsonLine, onLines, parseJson } from '../../runtime/util/lines.ts'
import { ellipsize, head, oneLine } from '../../runtime/util/text.ts'
import { describeExit, type Watched } from './spawn.ts'
import { untilAborted } from '../timing.ts'

/** What a request rejects with when the program answers with an error. */
export { JSONRPCErrorException as RpcError } from 'json-rpc-2.0'

const MAX_LINE_CHARS = 64 * 1024 * 1024
/** A banner or a stray log line is passed over. This many in a row are another protocol. */
const MAX_STRAY_LINES = 200

const id = z.union([z.string(), z.number()])
const frame = z.union([
  z.object({ id: id.optional(), method: z.string(), params: z.unknown().optional() }),
  z.object({ id, error: z.object({ code: z.number(), message: z.string(), data: z.unknown().optional() }) }),
  z.object({ id, result: z.unknown() }),
])

export interface Handlers {
  /** Called in the order of arrival, which can be before the reply that came just ahead of it is seen. */
  notification(method: string, params: unknown): void
  /** Answers at once. Undefined says that there is no such method. */
  request?(method: string, params: unknown): unknown
}

export interface Rpc {
  /** Rejects with an `RpcError`, with the reason of `signal`, or with what `ended` gives. */
  request(method: string, params: unknown, signal?: AbortSignal): Promise<unknown>
  notify(method: string, params?: unknown): void
  /** Resolves when the program is gone, with why. */
  ended: Promise<Error>
}

/** JSON-RPC messages, one a line, with a program that may print anything. `name` begins the sentences of its errors. */
export function connectLines(
  name: string,
  program: Watched,
  receive: (message: z.infer<typeof frame>) => void,
): { send: (message: object) => void; ended: Promise<Error> } {
  let stray: string[] = []
  let fault: string | undefined
  const giveUp = (why: string): void => {
    fault ??= why
    void program.kill()
  }

  onLines(program.stdout, {
    maxChars: () => MAX_LINE_CHARS,
    tooLong: () => giveUp('sent a message of over 64 MB, and was stopped'),
    line(text) {
      if (fault) return
      const message = frame.safeParse(parseJson(text)).data
      if (!message) {
        if (stray.push(head(text, 1000)) >= MAX_STRAY_LINES) giveUp('does not speak the protocol, and was stopped')
        return
      }
      stray = []
      try {
        receive(message)
      } catch (error) {
        giveUp(`sent a message that could not be handled (${messageOf(error)}), and was stopped`)
      }
    },
  })

  const ended = program.exited.then((exit) => {
    const printed = stray[0] === undefined ? '' : ` It printed "${ellipsize(oneLine(stray[0]), 200)}".`
    return new Error(`${name} ${fault ?? describeExit(exit, program.stderrTail())}.${printed}`)
  })
  return { send: (message) => void program.stdin.write(jsonLine(message)), ended }
}

/** Requests and notifications over `connectLines`. */
export function connectRpc(name: string, program: Watched, handlers: Handlers): Rpc {
  const { send, ended } = connectLines(name, program, receive)
  const client = new JSONRPCClient(send)
  let gone: Error | undefined

  function receive(message: z.infer<typeof frame>): void {
    if (!('method' in message)) return client.receive({ jsonrpc: '2.0', ...message })
    if (message.id === undefined) return handlers.notification(message.method, message.params)
    const result = handlers.request?.(message.method, message.params)
    const error = { code: JSONRPCErrorCode.MethodNotFound, message: `${message.method} is not supported` }
    send({ jsonrpc: '2.0', id: message.id, ...(result === undefined ? { error } : { result }) })
  }

  void ended.then((why) => {
    gone = why
    client.rejectAllPendingRequests(why.message)
  })

  return {
    ended,
    notify: (method, params) => client.notify(method, params),
    async request(method, params, signal) {
      signal?.throwIfAborted()
      if (gone) throw gone
      return untilAborted(client.request(method, params), signal).catch((error) => Promise.reject(gone ?? error))
    },
  }
}
