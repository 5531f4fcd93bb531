import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { SERVER } from '../support/mcp-host.ts'
import { createWorld, type World } from '../support/world.ts'

const INSPECTOR = fileURLToPath(
  new URL('../../node_modules/@modelcontextprotocol/inspector/clients/launcher/build/index.js', import.meta.url),
)

/** The real Inspector CLI, which starts a new server for each call. */
async function inspect({ env, workspace }: World, ...args: string[]) {
  const variables = Object.entries(env).flatMap(([name, value]) => ['-e', `${name}=${value}`])
  const command = [INSPECTOR, '--cli', process.execPath, SERVER, ...variables, ...args, '--format', 'json']
  const { stdout, stderr } = await promisify(execFile)(process.execPath, command, { cwd: workspace, env })
  return { ...JSON.parse(stdout).result, stderr }
}

test("the tools pass the Inspector's portability check", async () => {
  const { tools, stderr } = await inspect(await createWorld(), '--method', 'tools/list', '--strict')

  expect(tools).toHaveLength(9)
  expect(stderr).toBe('')
})

test('three Inspector calls start a child, wait for it and continue it', async () => {
  const held = gate()
  const world = await createWorld({
    script: ({ messages }) => held.pass().then(() => messages.map(({ text }) => text).join('|')),
  })
  const call = async (name: string, args: object) =>
    (await inspect(world, '--method', 'tools/call', '--tool-name', name, '--tool-args-json', JSON.stringify(args)))
      .structuredContent

  const { agent_id, status } = await call('subagent', { prompt: 'one', run_in_background: true })
  expect(status).toBe('running')
  held.open()

  expect(await call('wait_agent', {})).toMatchObject({ notices: [{ agent_id, output: 'one' }] })
  expect(await call('send_message', { agent_id, message: 'two', wait: true })).toMatchObject({
    result: { output: 'one|one|two' },
    notices: [],
  })
})
