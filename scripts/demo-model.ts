import type { Message, ModelRequest, Reply } from '../test/support/scripted-model.ts'

export const PACKAGE_TASK =
  'Read package.json. Tell me its name and version at once with the report tool, then answer with the names of its runtime dependencies.'
export const TOOLS_TASK =
  'Which MCP tools does src/tools define? Find them yourself. Meanwhile have one subagent of your own list the error codes in src/runtime/contract/errors.ts, and add its answer to yours.'
export const FOLLOW_UP = 'Without reading anything again: which versions of Node does that package need?'
const CODES_TASK = 'List the error codes in src/runtime/contract/errors.ts.'

const call = (name: string, input: object) => ({ name, input })
const found = (text: string, pattern: RegExp): string[] => [...text.matchAll(pattern)].map(([, each = '']) => each)

/** The conversation's first tool result, without the line numbers that `read_file` adds. */
function manifestIn(messages: Message[]) {
  const numbered = messages.find(({ role }) => role === 'tool')?.text ?? ''
  return JSON.parse(numbered.replace(/^\d+\t/gm, ''))
}

/** Stands in for a model. It knows which tools to call, and no fact: every answer is taken from their results. */
export function demoScript({ input, results, messages }: ModelRequest): Reply {
  const seen = results.join('\n')
  switch (input) {
    case PACKAGE_TASK: {
      if (results.length === 0) return { calls: [call('read_file', { path: 'package.json' })] }
      const { name, version, dependencies } = manifestIn(messages)
      if (results.length === 1) return { calls: [call('report', { output: `This is ${name} ${version}.` })] }
      return `It depends on ${Object.keys(dependencies).join(', ')}.`
    }
    case FOLLOW_UP:
      return `It needs Node ${manifestIn(messages).engines.node}.`
    case TOOLS_TASK:
      if (results.length === 0) {
        const search = call('grep', { pattern: "^  name: '", path: 'src/tools' })
        return { calls: [search, call('subagent', { prompt: CODES_TASK, description: 'error codes' })] }
      }
      return [
        `The tools are ${found(seen, /name: '(\w+)'/g).join(', ')}.`,
        ...found(seen, /ended: completed.*\n> (.*)/g),
      ].join('\n')
    case CODES_TASK:
      if (results.length === 0) return { calls: [call('read_file', { path: 'src/runtime/contract/errors.ts' })] }
      return `The error codes are ${found(seen, /^\d+\t {2}'([A-Z_]+)',$/gm).join(', ')}.`
    default:
      throw new Error(`the demo has no answer to: ${input}`)
  }
}
