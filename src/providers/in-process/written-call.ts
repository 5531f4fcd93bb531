// Notices a tool call that a model wrote into its answer, where no server took it for one.

import * as z from 'zod'
import { type Part, textOf } from '../../runtime/contract/events.ts'
import type { Tool } from '../../runtime/contract/provider.ts'
import { toolCalled } from '../../runtime/contract/tool-spellings.ts'
import { parseJson } from '../../runtime/util/lines.ts'

/** How the chat templates of open models begin a call. */
const OPENING = new RegExp(
  [
    /<(?:\w+:)?(?:tool_calls?|tool_use|function_calls?)>/, // Hermes, Qwen, GLM, MiniMax
    /<function[= ]|<(?:\w+:)?invoke name=/, // Qwen Coder, Llama, Claude
    /<[｜|](?:tool[▁_]calls?[▁_](?:section_)?begin|DSML)[｜|]/, // DeepSeek, Kimi
    /<\|python_tag\|>|<\|tool_call(?:_start)?\|?>/, // Llama, Granite, Gemma
    /\[TOOL_(?:CALLS|REQUEST)\]/, // Mistral, LM Studio
    /(?:<\|start\|>assistant)?(?:<\|channel\|>)?(?:(?:commentary|analysis) )?to=functions\./, // harmony
  ]
    .map(({ source }) => source)
    .join('|'),
)
const ENDS_AS_A_CALL = /(?:[}\]>]|\w\(.*\))$/

/** Llama's and Gemini's form. Its arguments have names, unlike those of most code that an answer would end with. */
const FUNCTION_CALL = /^\[?(?:print\()?([\w.-]+)\(\s*(?:\w+=|\{\s*")[\s\S]*(?:["'\d\s})\]]|True|False)\)\]?$/
/** Cline's form. An answer in XML may well be a <report> or a <task>, so a one-word name needs a telling argument. */
const ELEMENT_CALL = /^<([a-z\d]+_\w+|(?:shell|bash|grep|glob)(?=>\s*<(?:command|pattern)>))>\s*<\w+>[\s\S]*<\/\1>$/i
/** Other programs' names for tools that ordinary code has no use for, as it has for `fetch`, `write` and `Task`. */
const TELLING_NAME = /[_.]|^bash$/i
const STRING = /"(?:[^"\\]|\\.)*"?|(?<!\w)'(?:[^'\\]|\\.)*'?/gs
const UNMARKED_START = /^(?:[{[]|<\w+>|[\w.-]+\()/gm

/** The words before a call that is meant, and before one that is only shown. */
const INTENT =
  /\b(?:I(?:['’]ll| will| need to| am going to|['’]m going to)|let(?: me|['’]s)|(?<!\bis |\bare )now|next|first|calling)\b/i
const SHOWING =
  /\b(?:example|e\.g|like|such as|format|syntax|template|would|contains?|writes|emits|prints|says|reads)\b/i

/** One that is never closed matches to the end, so that the text is not searched again from each later line. */
const CODE_FENCE = /^ {0,3}(`{3,}(?!`)|~{3,}(?!~)).*\n(?:([\s\S]*?)^ {0,3}\1[ \t\r]*$|[\s\S]*)/gm
const QUOTED = /`[^`\n]+`|^ {0,3}>.*/gm

const named = z.object({ name: z.string().optional(), tool: z.string().optional(), function: z.string().optional() })
const wrapped = z.union([
  z.array(z.unknown()).transform(([first]) => first),
  z.object({ tool_calls: z.array(z.unknown()) }).transform(({ tool_calls }) => tool_calls),
  z.object({ function: z.looseObject({}) }).transform((call) => call.function),
  z.object({ function_call: z.looseObject({}) }).transform(({ function_call }) => function_call),
  z.object({ tool_call: z.looseObject({}) }).transform(({ tool_call }) => tool_call),
])
const withArguments = z
  .record(z.string(), z.unknown())
  // A tool's definition has a name and parameters too.
  .refine((call) => !('description' in call) && ['arguments', 'parameters', 'input', 'args'].some((key) => key in call))
  .pipe(named)

export function hasWrittenCall(parts: readonly Part[], tools: readonly Pick<Tool, 'name'>[]): boolean {
  // Some models write the call before they have closed their reasoning.
  const text = textOf(parts).trim() || parts.map((part) => (part.type === 'reasoning' ? part.text : '')).join('')
  const names = tools.map(({ name }) => name)
  return isWrittenCall(text, names)
}

/** Whether `text` is an attempt to call a tool, and not an answer that quotes one. `tools` are those on offer. */
export function isWrittenCall(text: string, tools: readonly string[]): boolean {
  const answer = text.trim()
  const fence = [...answer.matchAll(CODE_FENCE)].at(-1)
  if (fence?.[2] !== undefined && fence.index + fence[0].length === answer.length) {
    const lead = lastLineOf(answer.slice(0, fence.index))
    const code = fence[2].trim()
    const isCall = isUnmarkedCall(code, tools) || (OPENING.exec(code)?.index === 0 && namesTool(code, tools))
    if (isCall && (lead === '' || (INTENT.test(lead) && !SHOWING.test(lead)))) return true
  }
  // Blanked and not removed, so that positions stay.
  const blank = (quoted: string): string => quoted.replace(/[^\n]/g, '_')
  const blankIfClosed = (block: string, _mark: string, code?: string): string =>
    code === undefined ? block : blank(block)
  const prose = answer.replace(CODE_FENCE, blankIfClosed).replace(QUOTED, blank)
  return hasMarkedCall(answer, prose, tools) || endsWithUnmarkedCall(answer, prose, tools)
}

function hasMarkedCall(answer: string, prose: string, tools: readonly string[]): boolean {
  const at = OPENING.exec(prose)?.index
  if (at === undefined) return false
  const [before, call] = [answer.slice(0, at), answer.slice(at)]
  const lead = lastLineOf(before)
  if (SHOWING.test(lead) && !INTENT.test(lead)) return false
  const startsLine = /(^|\n) {0,3}$/.test(before)
  const endsAnswer = ENDS_AS_A_CALL.test(call.slice(-1000))
  // A model may make up a tool's name, or go on as if its call had run. One that does both is taken at its word.
  return namesTool(call.slice(0, 300), tools) ? startsLine || endsAnswer : startsLine && endsAnswer
}

function endsWithUnmarkedCall(answer: string, prose: string, tools: readonly string[]): boolean {
  if (!/[}\])>]$/.test(answer)) return false
  const starts = [...prose.matchAll(UNMARKED_START)].map(({ index }) => index)
  const at = [...starts.slice(0, 3), ...starts.slice(-1)].find((index) => isUnmarkedCall(answer.slice(index), tools))
  if (at === undefined) return false
  const lead = lastLineOf(answer.slice(0, at))
  return !SHOWING.test(lead) || INTENT.test(lead)
}

/** Whether all of `text` is a call that has none of a chat template's marks. */
function isUnmarkedCall(text: string, tools: readonly string[]): boolean {
  const name = nameInFunctionCall(text, tools) ?? ELEMENT_CALL.exec(text)?.[1] ?? nameInJsonCall(text)
  return name !== undefined && toolCalled(name, tools) !== undefined
}

function nameInFunctionCall(text: string, tools: readonly string[]): string | undefined {
  const name = FUNCTION_CALL.exec(text)?.[1]
  if (name === undefined || !(tools.includes(name) || TELLING_NAME.test(name))) return undefined
  // Prose can begin with a call and end with a bracket.
  const hasProse = /\w \w/.test(text.replace(STRING, '""'))
  return hasProse ? undefined : name
}

function nameInJsonCall(json: string): string | undefined {
  let value = parseJson(json)
  for (let inner = wrapped.safeParse(value); inner.success; inner = wrapped.safeParse(value)) value = inner.data
  const call = withArguments.safeParse(value).data
  return call?.name ?? call?.tool ?? call?.function
}

function namesTool(call: string, tools: readonly string[]): boolean {
  return call.split(/[^\w-]+/).some((word) => tools.includes(word))
}

function lastLineOf(text: string): string {
  const trimmed = text.trimEnd()
  return trimmed.slice(trimmed.lastIndexOf('\n') + 1)
}
