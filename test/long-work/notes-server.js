// A small MCP server on stdio. It does without the SDK, which would take ten times as long to start.
import { appendFileSync } from 'node:fs'
import { createInterface } from 'node:readline'

const [journal] = process.argv.slice(2)
const note = (line) => appendFileSync(journal, `${line}\n`)
const text = (text) => ({ content: [{ type: 'text', text }] })
const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }))

const TOOLS = {
  look: () => text(JSON.stringify({ pid: process.pid, cwd: process.cwd(), env: process.env })),
  echo: (result) => result,
  crash: () => process.exit(3),
  hang: () => note('hanging'),
  'a.b': () => text('dot'),
  a_b: (input) => text(process.env.SCHEMA ? JSON.stringify(input) : 'underscore'),
  ['long'.repeat(20)]: () => text('long'),
}
const listed = Object.keys(TOOLS).map((name) => ({
  name,
  inputSchema: name === 'a_b' && process.env.SCHEMA ? JSON.parse(process.env.SCHEMA) : { type: 'object' },
  annotations: name === 'look' ? { readOnlyHint: true } : undefined,
}))

const METHODS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: 'notes', version: '1' },
  }),
  'tools/list': ({ cursor }) => (cursor ? { tools: listed.slice(2) } : { tools: listed.slice(0, 2), nextCursor: '2' }),
  'tools/call': ({ name, arguments: input }) => TOOLS[name](input),
  'notifications/cancelled': () => note('cancelled'),
}

note(process.pid)
console.log('A banner that is not JSON')
// Like many servers, it does not leave when its input ends.
if (process.env.STAY) setInterval(() => {}, 1000)
createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line)
  const result = METHODS[method]?.(params)
  if (result) send({ id, result })
})
