// Reads a script's calls as the tools of the same names read theirs, and gives each result the form that it asked for.

import * as z from 'zod'
import { type CalledTool, listUnknown, readArguments } from '../../runtime/contract/call-arguments.ts'
import { describeIssues } from '../../runtime/contract/errors.ts'
import { isAgentId } from '../../runtime/contract/ids.ts'
import { landingOutcomeOf, type Settlement } from '../../runtime/contract/notice.ts'
import {
  landAgentInput,
  landRequestOf,
  SUBAGENT_KEEPS_BLANK,
  sendMessageInput,
  sendRequestOf,
  startOptionsOf,
  subagentInput,
} from '../../runtime/contract/tool-inputs.ts'
import { jsonSchemaOf, withoutBlanks } from '../../runtime/contract/tool-schema.ts'
import type { ScriptCall } from '../../runtime/contract/workflow.ts'
import { propertiesOf, requiredOf } from '../../runtime/util/coerce.ts'
import { ellipsize } from '../../runtime/util/text.ts'
import type { Asked } from './guest/messages.ts'

type Call = ScriptCall['call']
/** Gives the call, or what to throw in the script. */
type Reader = (asked: Asked) => Call | string

interface Specification<Input> {
  /** The tool whose spellings it takes. */
  tool: string
  input: z.ZodType<Input>
  keepsBlank?: readonly string[]
  /** The tool's options that a script has no use for: the value that asks for nothing, and what to do instead. */
  idle?: Record<string, [harmless: boolean, fix: string]>
  read: (input: Input) => Call
}

/** As JSON, and twice the largest schema. They are read on the runtime's thread, name by name and item by item. */
const MAX_OPTIONS_CHARS = 128 * 1024
/** These do not count. */
const LONG_TEXTS = { prompt: '', message: '', persona: '' }

const HOW_TO_GIVE: Record<string, string> = {
  prompt: 'Give the prompt first, as a string, and the options second.',
  message: 'Give the agent first, then the message as a string, then the options.',
  agent_id: "Give first what subagent() returned, or an agent's id. agent() gives only the answer.",
  pattern: 'Give one pattern, such as "src/**/*.{ts,tsx}".',
  name: 'Give the name of a script in .claude/workflows.',
}

function reader<Input>({ tool, input, keepsBlank = [], idle = {}, read }: Specification<Input>): Reader {
  const accepts: CalledTool = { name: tool, inputSchema: jsonSchemaOf(input), ignoresBlanks: true }
  const positional = requiredOf(accepts.inputSchema)
  return ({ name, given, options }) => {
    for (const key of positional) {
      const value = given[key]
      if (typeof value === 'string' && !(key in options) && (key !== 'agent_id' || isAgentId(value))) continue
      const shown = key in options ? 'an option' : ellipsize(JSON.stringify(value) ?? 'undefined', 60)
      return `${name}() was given ${shown} as its ${key}. ${HOW_TO_GIVE[key]}`
    }
    if (JSON.stringify({ ...options, ...given, ...LONG_TEXTS }).length > MAX_OPTIONS_CHARS)
      return `${name}() was given over 128 KB of options. Put data in the prompt, or in a file that it names.`
    // An item's index or number makes a fine label.
    const label = typeof options.label === 'number' && { label: String(options.label) }
    const { value, unknown, problem } = readArguments(accepts, { ...options, ...label, ...given })
    if (problem !== undefined) return `${name}(): ${problem}`
    if (unknown.length > 0) {
      const known = Object.keys(propertiesOf(accepts.inputSchema)).filter((key) => !positional.includes(key))
      const offered = known.filter((key) => !(key in idle)).join(', ')
      return `${name}() does not take ${listUnknown(unknown)} as given. Its options: ${offered}.`
    }
    const parsed = input.safeParse(withoutBlanks(value, [...positional, ...keepsBlank]))
    if (!parsed.success) return `${name}(): ${ellipsize(describeIssues(parsed.error), 500)}. Correct the options.`
    for (const [key, [harmless, fix]] of Object.entries(idle))
      if (value[key] === !harmless) return `${name}() has no use for ${key}: ${!harmless} in a script. ${fix}`
    return read(parsed.data)
  }
}

function setOnly<Options extends object>(options: Options): Options {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as Options
}

const NEVER_BLOCKS = 'Leave it out: the call gives a promise at once, which you can await later.'
const IN_TURN = "Leave it out: a script's calls on one agent run one after another, so no turn is running."

const start = reader({
  tool: 'subagent',
  input: subagentInput,
  keepsBlank: SUBAGENT_KEEPS_BLANK,
  idle: { run_in_background: [false, NEVER_BLOCKS] },
  read(input) {
    const { run_in_background: _, ...given } = input
    return { kind: 'start', options: setOnly(startOptionsOf(given)) }
  },
})

const READERS: Record<Asked['name'], Reader> = {
  agent: start,
  subagent: start,
  send_message: reader({
    tool: 'send_message',
    input: sendMessageInput,
    idle: { wait: [true, NEVER_BLOCKS], steer: [false, IN_TURN], interrupt: [false, IN_TURN] },
    read(input) {
      const { wait: _, interrupt: __, ...given } = input
      const { agentId, message, ...options } = sendRequestOf(given)
      return { kind: 'send', agentId, message, options: setOnly(options) }
    },
  }),
  land_agent: reader({
    tool: 'land_agent',
    input: landAgentInput,
    read(given) {
      const { agentId, ...options } = landRequestOf(given)
      return { kind: 'land', agentId, options: setOnly(options) }
    },
  }),
  glob: reader({
    tool: 'glob',
    input: z.object({ pattern: z.string(), path: z.string().optional() }),
    read: (given) => ({ kind: 'glob', ...given }),
  }),
  workflow: reader({
    tool: 'workflow',
    input: z.object({ name: z.string() }),
    read: ({ name }) => ({ kind: 'load', name }),
  }),
}

export const readCall: Reader = (asked) => READERS[asked.name](asked)

export function valueFor(name: Asked['name'], settlement: Settlement): unknown {
  if (name === 'land_agent') return landingOutcomeOf(settlement)
  if (name !== 'agent') return settlement
  return settlement.stop_reason === 'completed' ? (settlement.structured ?? settlement.output) : null
}
