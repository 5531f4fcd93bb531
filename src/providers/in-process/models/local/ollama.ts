// Carries a request in the chat format to Ollama's own API, and the response back. Only that API lets a client choose
// the context, and refuses a prompt that does not fit instead of dropping its first messages.

import { ReadableStream } from 'node:stream/web'
import * as z from 'zod'
import type { JsonObject } from '../../../../runtime/contract/events.ts'
import { parseJson } from '../../../../runtime/util/lines.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import { requestFrom } from '../endpoint/request.ts'
import { sizeOn } from './context-size.ts'
import { localServerOf } from './local-server.ts'
import { affordableTokens, askForLess } from './ollama-size.ts'

const OUT_OF_MEMORY = /requires more system memory|out of memory|unable to allocate/i

const contentPart = z.object({ text: z.string().optional(), image_url: z.object({ url: z.string() }).optional() })
const chatMessage = z.object({
  role: z.string(),
  content: z.union([
    z.array(contentPart),
    z
      .string()
      .nullish()
      .transform((text) => [contentPart.parse({ text: text ?? '' })]),
  ]),
  reasoning: z.string().optional(),
  reasoning_content: z.string().optional(),
  tool_calls: z
    .array(z.object({ id: z.string(), function: z.object({ name: z.string(), arguments: z.string() }) }))
    .optional(),
  tool_call_id: z.string().optional(),
})
const chatRequest = z.object({
  model: z.string(),
  messages: z.array(chatMessage),
  tools: z.unknown().optional(),
  max_tokens: z.number().optional(),
  reasoning_effort: z.string().optional(),
})

const failure = z.object({ error: z.string(), status: z.number().optional() })
const nativeChunk = z.object({
  message: z.object({
    content: z.string().optional(),
    thinking: z.string().optional(),
    tool_calls: z
      .array(z.object({ id: z.string().optional(), function: z.object({ name: z.string(), arguments: z.unknown() }) }))
      .default([]),
  }),
  done: z.boolean(),
  done_reason: z.string().default('stop'),
  prompt_eval_count: z.number().optional(),
  eval_count: z.number().optional(),
})

/** Wraps `send`, which still gets the requests to any other server. */
export function viaOllama(choice: ModelChoice, send: typeof fetch): typeof fetch {
  return async (url, init = {}) => {
    const signal = init.signal ?? undefined
    const server = await localServerOf(choice, signal)
    if (!server?.ollama?.isNative) return send(url, init)
    const request = chatRequest.parse(JSON.parse(init.body as string))
    for (;;) {
      // Ollama loads a model again for each new size, so a larger one that it has loaded is left alone.
      const loaded = choice.endpoint.isContextSet ? 0 : (server.contextTokens ?? 0)
      const wanted = Math.max(sizeOn(server, choice)?.tokens ?? 0, loaded)
      const tokens = Math.min(wanted, affordableTokens(choice))
      const response = await requestFrom(choice.endpoint, '../api/chat', {
        json: toNative(request, tokens),
        signal,
        kind: 'lines',
      })
      const { ok, status, headers, body } = response
      if (ok && body) return new Response(ReadableStream.from(toEvents(body)))
      const text = await response.text()
      const message = failure.safeParse(parseJson(text)).data?.error ?? text
      if (OUT_OF_MEMORY.test(message) && askForLess(choice, tokens)) continue
      return new Response(JSON.stringify({ error: { message } }), { status, headers })
    }
  }
}

function toNative(request: z.infer<typeof chatRequest>, contextTokens: number): JsonObject {
  const { model, messages, tools, max_tokens, reasoning_effort } = request
  // Older releases give calls no ids, so ours repeat. A result belongs to the latest call with its id.
  const names = new Map<string | undefined, string>()
  const native = messages.map(({ role, content, reasoning, reasoning_content, tool_calls, tool_call_id }) => {
    for (const call of tool_calls ?? []) names.set(call.id, call.function.name)
    return {
      role,
      content: content.flatMap(({ text }) => text ?? []).join('\n'),
      images: content.flatMap(({ image_url }) => image_url?.url.replace(/^[^,]*,/, '') ?? []),
      thinking: reasoning ?? reasoning_content,
      tool_calls: tool_calls?.map(({ id, function: call }) => ({
        id,
        function: { ...call, arguments: parseJson(call.arguments) },
      })),
      tool_call_id,
      tool_name: names.get(tool_call_id),
    }
  })
  const options = { num_ctx: contextTokens, num_predict: max_tokens }
  return { model, messages: native, tools, think: reasoning_effort, options, truncate: false, shift: false }
}

async function* toEvents(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const decoder = new TextDecoder()
  const calls = { count: 0 }
  let partial = ''
  for await (const bytes of body) {
    const lines = (partial + decoder.decode(bytes, { stream: true })).split('\n')
    partial = lines.pop() ?? ''
    for (const line of lines.filter((each) => each.trim() !== ''))
      yield Buffer.from(`data: ${JSON.stringify(toChunk(line, calls))}\n\n`)
  }
}

function toChunk(line: string, calls: { count: number }): JsonObject {
  const json = parseJson(line)
  const chunk = nativeChunk.safeParse(json).data
  if (!chunk) {
    const { error = line, status } = failure.safeParse(json).data ?? {}
    return { error: { message: error, code: status } }
  }
  const { message, done, done_reason, prompt_eval_count, eval_count } = chunk
  const tool_calls = message.tool_calls.map(({ id, function: call }) => {
    const index = calls.count++
    return {
      index,
      id: id ?? `call_${index}`,
      function: { name: call.name, arguments: JSON.stringify(call.arguments ?? {}) },
    }
  })
  const delta = { content: message.content, reasoning: message.thinking, tool_calls }
  if (!done) return { choices: [{ delta }] }
  const usage = { prompt_tokens: prompt_eval_count, completion_tokens: eval_count }
  return { choices: [{ delta, finish_reason: done_reason }], usage }
}
