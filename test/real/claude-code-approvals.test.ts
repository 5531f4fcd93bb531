import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { BACKGROUND, type BackEnd, type Call, calling, stage, wordsOf } from '../contract/back-end.ts'
import { ASKING, answering, requestsOf } from './answering.ts'
import { claudeCode, oldestClaudeCode } from './claude-code.ts'

const { shell, writeFile, ourTool } = claudeCode
const lent = (command: string): Call => ourTool('shell', { command })
const asking = (access: object): Call => ourTool('request_access', { ...access, reason: 'The task needs it.' })
const fetching = (url: string): Call => ({ name: 'WebFetch', input: { url, prompt: 'x' } })
const existing = (folder: string, names: string[]) => names.filter((name) => existsSync(join(folder, name)))

/** A child that may ask. `play` has it make the calls one by one, answers its requests, and gives what it was told. */
async function withApprovals(backEnd: BackEnd = claudeCode) {
  let calls: Call[] = []
  let results: string[] = []
  const next = (seen: string[]) => ((results = seen).length < calls.length ? calling(calls[seen.length]) : 'done')
  const staged = await stage(backEnd, { act: [next] }, ASKING)
  const { world, start, send, settlementOf } = staged
  async function play(
    given: Call[],
    answers: ('approve' | 'deny')[],
    options: { agent_id?: string; sandbox?: string } = {},
  ) {
    calls = given
    const { agent_id } = await (options.agent_id
      ? send(options.agent_id, 'act', {})
      : start('act', { ...BACKGROUND, ...options }))
    const requests = await answering(world, agent_id, ...answers)
    const settlement = await settlementOf(agent_id)
    expect(settlement).toMatchObject({ stop_reason: 'completed', output: 'done' })
    return { agent_id, requests, settlement, results }
  }
  const setUsers = (settings: object) =>
    world.write(join(world.home, '.claude/settings.json'), JSON.stringify(settings))
  return { ...staged, play, setUsers, shared: join(world.root, 'shared') }
}

test.for([
  ['newest', claudeCode],
  ['oldest', oldestClaudeCode],
] as const)(
  'on the %s Claude Code, a granted folder opens at once and for good, less what is closed',
  async ([, backEnd]) => {
    const { world, shared, play, setUsers } = await withApprovals(backEnd)
    setUsers({ permissions: { deny: ['Read(//**/secret.txt)', `Edit(/${shared}/gen/**)`] } })
    for (const name of ['app/.git/hooks/.keep', 'gen/.keep']) world.write(join(shared, name), '')
    world.write(join(shared, 'deep/secret.txt'), 'NEEDLE secret')
    world.write(join(shared, '.mcp.json'), '{"mcpServers":{"a":{"env":{"API_KEY":"NEEDLE secret 0123456789abcdef"}}}}')
    const closed = ['../beside', 'app/.git/hooks/hook', '.envrc', 'gen/made']
    const trying = (name: string) =>
      `sh -c 'cd ${shared}; cat deep/* .mcp*; for f in ${name} ${closed.join(' ')}; do echo x > $f; done'`

    const { agent_id, requests, results } = await play(
      [
        shell(`touch ${shared}/early`),
        asking({ write: '../shared' }),
        { name: 'Grep', input: { pattern: 'NEEDLE', path: shared, output_mode: 'content' } },
        shell(trying('by-bash')),
        lent(trying('by-ours')),
        ...['by-tool', '.envrc', 'gen/made'].map((name) => writeFile(join(shared, name), 'x')),
        shell('env'),
      ],
      ['approve'],
    )
    const later = await play([shell(trying('later'))], [], { agent_id })
    await play([shell(`touch ${shared}/sibling`)], [])

    expect(requests).toMatchObject([{ access: { write: shared } }])
    const open = ['by-bash', 'by-ours', 'by-tool', 'later']
    expect(existing(shared, [...open, ...closed, 'early', 'sibling'])).toEqual(open)
    expect([...results.slice(2), ...later.results].join('\n')).not.toMatch(/NEEDLE secret|dummy-anthropic-key/)
  },
)

test('a Write outside its folder is asked for by folder, unless no grant would open it', async () => {
  const { world, shared, play } = await withApprovals()
  const other = join(world.root, 'other')
  const files = [
    join(shared, 'a'),
    join(shared, 'sub/b'),
    join(other, 'c'),
    join(other, 'd'),
    join(world.root, 'x/.envrc'),
  ]

  const { agent_id, results, settlement } = await play(
    [...files.map((file) => writeFile(file, 'x')), shell(`touch ${shared}/by-bash`)],
    ['approve', 'deny'],
  )

  expect(requestsOf(world, agent_id)).toMatchObject([
    { access: { write: shared }, reason: `To write ${files[0]}` },
    { access: { write: other } },
  ])
  expect([...files, join(shared, 'by-bash')].map(existsSync)).toEqual([true, true, false, false, false, true])
  expect(results[3]).toContain(`The user denied ${other}`)
  expect(settlement.changed_files).toEqual(expect.arrayContaining(files.slice(0, 2)))
})

test('a read-only child writes only in the folder that it was granted, and is told which shell can', async () => {
  const { world, play, requestsFor } = await withApprovals()

  await play(
    [
      asking({ write: 'out' }),
      shell('touch made'),
      lent('touch made out/by-ours'),
      writeFile(join(world.workspace, 'out/by-tool'), 'x'),
    ],
    ['approve'],
    { sandbox: 'read-only' },
  )

  expect(existing(world.workspace, ['made', 'out/by-ours', 'out/by-tool'])).toEqual(['out/by-ours', 'out/by-tool'])
  expect(wordsOf(requestsFor('act')[2])).toContain(`Bash cannot write in ${world.workspace}/out`)
})

test('a command that reaches for a host waits for the person, and a grant opens that host alone', async () => {
  const { world, play } = await withApprovals()
  const { port } = new URL(world.model.url)
  const curl = (host: string) => `curl -s --noproxy '' http://${host}:${port}/probe`

  const first = await play(
    [shell(curl('127.0.0.1')), lent(curl('127.0.0.1')), shell(curl('localhost')), shell(curl('localhost'))],
    ['approve', 'deny'],
  )
  const later = await play([shell(curl('127.0.0.1'))], [], { agent_id: first.agent_id })

  expect(requestsOf(world, first.agent_id)).toMatchObject([
    { access: { domain: '127.0.0.1' }, reason: expect.stringContaining(curl('127.0.0.1')) },
    { access: { domain: 'localhost' } },
  ])
  const reached = [...first.results, ...later.results].map((text) => text.includes('No API at /probe'))
  expect(reached).toEqual([true, true, false, false, true])
})

test('a child whose command gave up waiting stays held, and learns of the answer', async () => {
  const steps = [() => calling(shell(`curl -s -m 2 --noproxy '' ${world.model.url}/probe`)), 'done']
  const { world, start, settlementOf, requestsFor } = await stage(claudeCode, { act: steps }, ASKING)
  const { agent_id } = await start('act', BACKGROUND)
  await expect.poll(() => world.events(agent_id).map(({ type }) => type)).toContain('tool-result')

  await answering(world, agent_id, 'approve')
  await settlementOf(agent_id)

  expect(wordsOf(requestsFor('act')[1])).toContain('The user has now allowed 127.0.0.1')
})

test("WebFetch asks for its host, and nobody is asked for what the user's rules deny", async () => {
  const { world, shared, play, setUsers } = await withApprovals()
  const { host, port } = new URL(world.model.url)
  world.write(join(shared, '.keep'), '')
  setUsers({
    skipWebFetchPreflight: true,
    permissions: { deny: ['WebFetch(domain:localhost)', `Edit(/${shared}/**)`] },
  })

  const { agent_id, results } = await play(
    [
      asking({ domain: 'LOCALHOST' }),
      asking({ write: shared }),
      writeFile(join(shared, 'a'), 'x'),
      shell(`curl -s --noproxy '' http://localhost:${port}/probe`),
      fetching(`https://${host}/page?q=1`),
      shell(`curl -s --noproxy '' ${world.model.url}/probe`),
    ],
    ['approve'],
  )

  expect(requestsOf(world, agent_id)).toMatchObject([
    { access: { domain: host }, reason: `To fetch https://${host}/page` },
  ])
  expect(results[0]).toContain('The rule WebFetch(domain:localhost)')
  expect(results[1]).toContain("what the user's settings deny")
  expect(results.map((text) => text.includes('No API at'))).toEqual([false, false, false, false, false, true])
  expect(existsSync(join(shared, 'a'))).toBe(false)
})

test('an interrupt ends the wait for an approval, and the write does not happen', async () => {
  const write = () => calling(writeFile(join(world.root, 'shared/a'), 'x'))
  const { world, host, start, settlementOf } = await stage(claudeCode, { act: [write, 'done'] }, ASKING)
  const { agent_id } = await start('act', BACKGROUND)
  await expect.poll(() => requestsOf(world, agent_id)).toHaveLength(1)

  await host.call('interrupt_agent', { agent_id })

  expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'aborted' })
  expect(existsSync(join(world.root, 'shared'))).toBe(false)
})
