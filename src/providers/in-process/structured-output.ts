// The tool through which a child hands in a value that fits the caller's output_schema.

import type { Tool, Turn } from '../../runtime/contract/provider.ts'
import { toolCalled } from '../../runtime/contract/tool-spellings.ts'
import { coerce } from '../../runtime/util/coerce.ts'
import type { Step } from './conversation.ts'
import { withArrayItems } from './models/wire/array-items.ts'

const NAME = 'structured_output'

/** What the model must be told besides the tool's description. */
export function finishingRule(output: Turn['output']): string | undefined {
  if (!output || output.isOptional) return undefined
  return `Finish this task by calling ${NAME} with your result. An answer in plain text counts as a failure.`
}

export function structuredOutput(output: NonNullable<Turn['output']>): Tool {
  return {
    name: NAME,
    description: output.isOptional
      ? 'Hands in your result and ends your turn. Call it only if your task asks for JSON. Otherwise answer in text.'
      : 'Hands in your result and ends your turn. You must call it, once all other work is done.',
    inputSchema: withArrayItems(output.schema),
    readOnly: true,
    async call(value) {
      // A value that fits is never altered.
      const problem = output.submit(value) && output.submit(coerce(value, output.schema, output.schema))
      if (problem === undefined) return { text: 'Accepted.' }
      return {
        text: `The value does not fit the schema: ${problem}\nCorrect it and call ${NAME} again.`,
        isError: true,
      }
    },
  }
}

export function gaveOutput({ results }: Step): boolean {
  return [...results.values()].some(({ name, isError }) => !isError && toolCalled(name, [NAME]) !== undefined)
}
