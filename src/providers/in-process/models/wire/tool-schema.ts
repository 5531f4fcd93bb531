import type { LanguageModelV3FunctionTool } from '@ai-sdk/provider'
import * as z from 'zod'
import type { Tool } from '../../../../runtime/contract/provider.ts'

/** Anthropic and OpenAI refuse the whole request over one of these at the root of a tool's schema. */
const FORBIDDEN_AT_ROOT = ['allOf', 'anyOf', 'oneOf', 'not', 'enum']

const withProperties = z.object({ properties: z.record(z.string(), z.unknown()) }).catch({ properties: {} })
const branches = z.array(withProperties).catch([])

/**
 * Converts a tool to a form that every API accepts. Keywords that must leave the schema move into the description, and
 * the tool itself still enforces them.
 */
export function toFunctionTool({ name, description, inputSchema }: Tool): LanguageModelV3FunctionTool {
  const isPlain =
    inputSchema.type === 'object' && inputSchema.properties && !FORBIDDEN_AT_ROOT.some((key) => key in inputSchema)
  if (isPlain) return { type: 'function', name, description, inputSchema }
  const fields = Object.entries(inputSchema)
  const moved = fields.filter(([key]) => FORBIDDEN_AT_ROOT.includes(key))
  const withOwnProperties = [...moved.flatMap(([, value]) => branches.parse(value)), withProperties.parse(inputSchema)]
  const constraints =
    moved.length > 0 ? `\nThe arguments must also satisfy: ${JSON.stringify(Object.fromEntries(moved))}` : ''
  return {
    type: 'function',
    name,
    description: description + constraints,
    inputSchema: {
      ...Object.fromEntries(fields.filter((field) => !moved.includes(field))),
      type: 'object',
      properties: Object.assign({}, ...withOwnProperties.map(({ properties }) => properties)),
    },
  }
}
