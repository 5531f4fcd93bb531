// The files in which Gemini CLI keeps its sessions. It has no call that reads one out.

import { createReadStream } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { finished } from 'node:stream/promises'
import * as z from 'zod'
import { messageLimit } from '../../runtime/contract/response-limits.ts'
import { onLines, parseJson } from '../../runtime/util/lines.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { patiently, unlessShortage } from '../../runtime/util/shortage.ts'

const jsonObject = z.record(z.string(), z.unknown())
const call = z.looseObject({ id: z.string().default(''), name: z.string(), args: jsonObject.default({}) })
export const geminiPart = z.looseObject({
  text: z.string().optional(),
  thought: z.boolean().optional(),
  inlineData: z.looseObject({ mimeType: z.string(), data: z.string() }).optional(),
  functionCall: call.optional(),
  functionResponse: z
    .looseObject({ id: z.string().default(''), name: z.string().default(''), response: jsonObject.default({}) })
    .optional(),
})
export type GeminiPart = z.infer<typeof geminiPart>
const textOrPart = z.union([z.string().transform((text): GeminiPart => ({ text })), geminiPart])
const parts = z.union([z.array(textOrPart), textOrPart.transform((one) => [one])])

const message = z.object({
  id: z.string(),
  type: z.string(),
  timestamp: z.string(),
  model: z.string().optional(),
  content: parts.nullish().transform((given) => (given ?? []).filter(({ text }) => text !== '')),
  toolCalls: z.array(call.extend({ result: parts.nullish() })).optional(),
})
export type GeminiMessage = z.infer<typeof message>

const update = z.object({
  id: z.string().optional(),
  content: parts.optional(),
  toolCalls: z.array(z.object({ id: z.string(), result: parts.nullish() })).default([]),
})
const ids = z.array(z.string()).default([])
const patch = update.extend({ updates: z.array(update).default([]), removeIds: ids, orderIds: ids })
const metadata = z.object({
  sessionId: z.string().optional(),
  projectHash: z.string().optional(),
  startTime: z.string().optional(),
  messages: z.array(message).optional(),
})
const record = z.union([
  z.object({ $rewindTo: z.string() }),
  z.object({ $patch: patch }),
  z.object({ $set: metadata }),
  message.transform((one) => ({ message: one })),
  metadata.required({ sessionId: true }).transform(($set) => ({ $set })),
])

export interface GeminiSession {
  id?: string
  projectHash?: string
  startTime?: string
  /** Those that its model is sent, and not the notes that only its user sees. */
  messages: GeminiMessage[]
}

/** The user's `.gemini` folder. */
export function geminiHome(env: Record<string, string>): string {
  return join(env.GEMINI_CLI_HOME || homeOf(env), '.gemini')
}

export async function pathsIn(folder: string): Promise<string[]> {
  return (await patiently(() => readdir(folder)).catch(unlessShortage([]))).map((name) => join(folder, name))
}

/** A file's name has only the start of the id, and one session may have several files. */
export async function sessionFiles(home: string, sessionId: string): Promise<string[]> {
  const projects = await pathsIn(join(home, 'tmp'))
  const chats = await Promise.all(projects.map((project) => pathsIn(join(project, 'chats'))))
  return chats.flat().filter((file) => file.endsWith(`-${sessionId.slice(0, 8)}.jsonl`))
}

function applyPatch(messages: Map<string, GeminiMessage>, given: z.infer<typeof patch>): void {
  for (const { id = '', content, toolCalls } of [given, ...given.updates]) {
    const target = messages.get(id)
    if (target && content) target.content = content
    for (const { id: callId, result } of toolCalls) {
      const targetCall = target?.toolCalls?.find((each) => each.id === callId)
      if (targetCall) targetCall.result = result
    }
  }
  for (const id of given.removeIds) messages.delete(id)
  for (const id of given.orderIds) {
    const moved = messages.get(id)
    messages.delete(id)
    if (moved) messages.set(id, moved)
  }
}

function apply(messages: Map<string, GeminiMessage>, change: z.infer<typeof record>): void {
  if ('message' in change) messages.set(change.message.id, change.message)
  else if ('$patch' in change) applyPatch(messages, change.$patch)
  else if ('$rewindTo' in change) {
    const order = [...messages.keys()]
    for (const id of order.slice(Math.max(0, order.indexOf(change.$rewindTo)))) messages.delete(id)
  } else if (change.$set.messages) {
    messages.clear()
    for (const each of change.$set.messages) messages.set(each.id, each)
  }
}

/**
 * The file is a log of changes, compaction and rewinds among them. Throws if it has a record that we cannot read, which
 * might have taken messages back.
 */
export async function readSession(file: string, signal: AbortSignal): Promise<GeminiSession> {
  const messages = new Map<string, GeminiMessage>()
  const session: GeminiSession = { messages: [] }
  const stream = createReadStream(file, { signal })
  const fail = (what: string): void => void stream.destroy(new Error(`${file} has ${what}`))
  onLines(stream, {
    maxChars: () => messageLimit(256),
    tooLong: () => fail('a record that is too long'),
    line(text) {
      const json = parseJson(text)
      // Gemini skips a torn line too.
      if (json === undefined) return
      const change = record.safeParse(json).data
      if (!change) return fail('a kind of record that this release does not know')
      apply(messages, change)
      if (!('$set' in change)) return
      session.id = change.$set.sessionId ?? session.id
      session.projectHash ??= change.$set.projectHash
      session.startTime ??= change.$set.startTime
    },
  })
  await finished(stream)
  return { ...session, messages: [...messages.values()].filter(({ type }) => type === 'user' || type === 'gemini') }
}
