// Rewrites streamed tool calls into the one form that the SDKs of the chat format read. Some servers send `arguments`
// as an object, or leave out `index` or `id`, for which an SDK refuses the response or loses part of a call.

import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { parseJson } from '../../../../runtime/util/lines.ts'
import { withBody } from '../endpoint/post.ts'

const fragment = z.looseObject({
  index: z.number().nullish(),
  id: z.union([z.string(), z.number().transform(String)]).nullish(),
  function: z.looseObject({ name: z.string().nullish(), arguments: z.unknown().optional() }).nullish(),
})
const chunk = z.looseObject({
  choices: z.array(z.looseObject({ delta: z.looseObject({ tool_calls: z.array(fragment).nullish() }).nullish() })),
})

export function withPlainCalls(send: typeof fetch): typeof fetch {
  return async (url, init) => {
    const response = await send(url, init)
    return response.ok && response.body ? withBody(response, response.body.pipeThrough(lineByLine(mender()))) : response
  }
}

/** Returns what mends each line of one response. */
function mender(): (line: string) => string {
  const indexById = new Map<string, number>()
  let count = 0
  let last = 0
  return (line) => {
    const parsed =
      line.startsWith('data:') && line.includes('"tool_calls"') && chunk.safeParse(parseJson(line.slice(5))).data
    if (!parsed) return line
    for (const call of parsed.choices.flatMap(({ delta }) => delta?.tool_calls ?? [])) {
      const { name, arguments: given } = call.function ?? {}
      last = call.index ?? indexById.get(call.id ?? '') ?? (name ? count : last)
      if (last >= count && name) call.id ||= `call_${randomUUID().slice(0, 8)}`
      count = Math.max(count, last + 1)
      if (call.id) indexById.set(call.id, last)
      const text = typeof given === 'string' || given === null ? given : JSON.stringify(given)
      Object.assign(call, { index: last, type: 'function', function: { name, arguments: text } })
    }
    return `data: ${JSON.stringify(parsed)}`
  }
}

function lineByLine(change: (line: string) => string): TransformStream<Uint8Array, Uint8Array> {
  const decoder = new TextDecoder()
  let partial = ''
  return new TransformStream({
    transform(bytes, controller) {
      const lines = decoder.decode(bytes, { stream: true }).split('\n')
      lines[0] = partial + lines[0]
      partial = lines.pop() ?? ''
      if (lines.length > 0) controller.enqueue(Buffer.from(`${lines.map(change).join('\n')}\n`))
    },
    flush(controller) {
      if (partial !== '') controller.enqueue(Buffer.from(change(partial)))
    },
  })
}
