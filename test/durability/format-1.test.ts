import { readFileSync, statSync } from 'node:fs'
import { join, relative } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { workspaceKeyOf } from '../../src/runtime/store/store.ts'
import { type Event, event, formatOf } from '../../src/runtime/contract/events.ts'
import { createWorld } from '../support/world.ts'
import { calling, pathsIn } from './support.ts'

// Release 0.1.0 wrote the fixture. It stands for users' data, so it must never be edited or written anew.
const FIXTURE = fileURLToPath(new URL('../fixtures/format-1', import.meta.url))
const [WORKSPACE, SHELF] = ['/srv/project', 'vb7zblfvi3']
const [PARENT, CHILD] = ['sa_njw63t6pn3', 'sa_dg42aeo9bn']

test('a workspace is looked for in the folder where format 1 put it', () => {
  expect(workspaceKeyOf(WORKSPACE)).toBe(SHELF)
})

test('a tree stored in format 1 is listed, heard from and continued at both levels', async () => {
  const world = await createWorld({
    script: ({ input, results }) =>
      input === 'Ask the counter.'
        ? (results[0] ?? calling('send_message', { agent_id: CHILD, message: 'Count again.', wait: true }))
        : `did: ${input}`,
  })
  for (const file of pathsIn(FIXTURE).filter((path) => statSync(path).isFile())) {
    const name = relative(FIXTURE, file).replace(SHELF, workspaceKeyOf(world.workspace))
    const text = readFileSync(file, 'utf8').replaceAll(WORKSPACE, JSON.stringify(world.workspace).slice(1, -1))
    world.write(join(world.dataDir, name), text)
  }
  world.write('CLAUDE.md', 'Count twice.')
  const host = await world.server()

  expect((await host.call('list_agents', { scope: 'descendants' })).agents).toMatchObject([
    { agent_id: PARENT, label: 'survey', status: 'ready', stop_reason: 'aborted' },
    { agent_id: CHILD, label: 'count', status: 'ready', stop_reason: 'completed', parent_id: PARENT },
  ])
  expect((await host.call('wait_agent')).notices).toMatchObject([
    { agent_id: PARENT, stop_reason: 'aborted', parked: 1 },
  ])
  const { result } = await host.call('send_message', { agent_id: PARENT, message: 'Ask the counter.', wait: true })

  expect(result).toMatchObject({
    earlier_turns: [{ output: 'did: Then the frogs.' }],
    output: expect.stringContaining('did: Count again.'),
  })
  const historyAt = (input: string) =>
    JSON.stringify(world.model.requests.find((each) => each.input === input)?.messages)
  expect(historyAt('Then the frogs.')).toMatch(
    /Survey the birds.*first is a pelican.*There are two.*Created survey.txt.*Now the fish/,
  )
  for (const { system } of world.model.requests) expect(system).toMatch(/Count twice.*Today is \d{4}-/s)
  expect(historyAt('Count again.')).toMatch(/Count the birds.*read_file.*heron.*There are two/)
})

test('format 1 has no event type that release 0.1.0 would take for damage', () => {
  const released = `header descriptor rights seed message turn-started assistant tool-result compacted usage changed denied
    note state structured turn-ended interrupted cut-off reported settled received delivered read adopted`
  const rule = 'A new event type needs a higher format in its log first: see FORMAT in events.ts'

  const types = event.options.map(({ shape }) => shape.type.value)
  expect(
    types.filter((type) => formatOf({ type, entries: [], notice: {} } as Event) === 1),
    rule,
  ).toEqual(released.split(/\s+/))
})
