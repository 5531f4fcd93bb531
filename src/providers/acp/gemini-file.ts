// The files in which Gemini CLI keeps its sessions. It has no call that reads one out.

import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { parseJson } from '../../runtime/util/lines.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { patiently, unlessShortage } from '../../runtime/util/shortage.ts'

const jsonObject = z.record(z.string(), z.unknown())
const call = z.looseObject({ id: z.string().default(''), name: z.string(), args: jsonObject.default({}) })
const part = z.looseObject({
  text: z.string().optional(),
  thought: z.boolean().optional(),
  inlineData: z.looseObject({ mimeType: z.string(), data: z.string() }).optional(),
  functionCall: call.optional(),
  functionResponse: z.looseObject({ id: z.string().default(''), response: jsonObject.default({}) }).optional(),
})
export type GeminiPart = z.infer<typeof part>
const textOrPart = z.union([z.string().transform((text): GeminiPart => ({ text })), part])
const parts = z.union([z.array(textOrPart), textOrPart.transform((one) => [one])])

/** Loose, so that a copy keeps what we do not read. */
const message = z.looseObject({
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
const metadata = z.object({ sessionId: z.string().optional(), messages: z.array(message).optional() })
const record = z.union([
  z.object({ $rewindTo: z.string() }),
  z.object({ $patch: patch }),
  z.object({ $set: metadata }),
  message.transform((one) => ({ message: one })),
  metadata.required({ sessionId: true }).transform(($set) => ({ $set })),
])

export interface GeminiSession {
  id?: string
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

/**
 * The file is a log of changes: compaction and a rewind are among them. Throws at a record that we do not know, which
 * might have taken messages back.
 */
export function foldSession(text: string): GeminiSession {
  const messages = new Map<string, GeminiMessage>()
  let id: string | undefined
  for (const [index, line] of text.split('\n').entries()) {
    const json = parseJson(line)
    // Gemini skips a torn line too.
    if (json === undefined) continue
    const change = record.safeParse(json).data
    if (!change) throw new Error(`line ${index + 1} is of a kind that this release does not know`)
    if ('message' in change) messages.set(change.message.id, change.message)
    else if ('$patch' in change) applyPatch(messages, change.$patch)
    else if ('$rewindTo' in change) {
      const order = [...messages.keys()]
      for (const each of order.slice(Math.max(0, order.indexOf(change.$rewindTo)))) messages.delete(each)
    } else {
      id = change.$set.sessionId ?? id
      if (change.$set.messages) messages.clear()
      for (const each of change.$set.messages ?? []) messages.set(each.id, each)
    }
  }
  return { id, messages: [...messages.values()].filter(({ type }) => type === 'user' || type === 'gemini') }
}
