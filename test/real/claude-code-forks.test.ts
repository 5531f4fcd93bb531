import { readdirSync, readFileSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { calling, cue, HANG, stage, timesIn, wordsOf } from '../contract/back-end.ts'
import { killRuntime } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import { createRepository } from '../support/repository.ts'
import type { ModelRequest, Reply } from '../support/scripted-model.ts'
import type { World } from '../support/world.ts'
import { claudeCode, claudeProgram, oldestClaudeCode } from './claude-code.ts'
import { HOSTS, setUp, toolResults } from './hosts.ts'

const NATIVE = { provider: 'claude-code', fork_from: 'parent' }
const start = (prompt: string, options: object) => HOSTS['claude-code'].call('subagent', { prompt, ...options })
/** One fork on our loop and one on Claude Code, in one response. */
const both = (name: string) =>
  calling(start(`TASK-${name}-loop`, { provider: 'fork' }), start(`TASK-${name}-native`, NATIVE))

const forksIn = ({ home }: World) =>
  readdirSync(join(home, '.claude/projects/subagent-mcp-forks')).filter((name) => name.endsWith('.jsonl'))

/** Claude Code as the host. It answers a prompt that has a key of `replies` with that reply. */
async function hosting(replies: Record<string, Reply | (() => Promise<Reply>)>, env: object = {}) {
  const asked = new Map<string, ModelRequest>()
  function script(request: ModelRequest) {
    const since = request.messages.slice(request.messages.findLastIndex(({ role }) => role === 'assistant') + 1)
    const text = since.flatMap(({ role, text }) => (role === 'user' ? text : [])).join('\n')
    const task = /TASK-([\w-]+)/.exec(text)?.[1]
    if (task) asked.set(task, request)
    const reply = Object.entries(replies).find(([key]) => text.includes(key))?.[1]
    if (reply) return typeof reply === 'function' ? reply() : reply
    if (task) return `did ${task}`
    return text.includes('<summary>') ? '<summary>THE-SUMMARY</summary>' : toolResults(request).join('\n') || 'noted'
  }
  const { world, start: run } = await setUp('claude-code', [], { host: script, child: script })
  // A native fork with a tool filter looks like neither.
  world.model.script = script

  function open(flags: string[] = [], more: object = {}) {
    const streams = ['--input-format', 'stream-json', '--output-format', 'stream-json', '--verbose']
    const command = [claudeProgram(), '-p', '--permission-mode', 'default', ...streams, ...flags]
    const { host, ended, output } = run(command, { ...env, ...more })
    const said = () => (output().match(/^\{.*\}\n/gm) ?? []).map((line) => JSON.parse(line))
    const results = () => said().filter(({ type }) => type === 'result')
    return {
      said,
      async say(content: string): Promise<string> {
        const { length } = results()
        host.stdin.write(`${JSON.stringify({ type: 'user', message: { role: 'user', content } })}\n`)
        await expect.poll(() => results().length, { timeout: 90_000, interval: 50 }).toBeGreaterThan(length)
        return results()[length].result
      },
      close: () => (host.stdin.end(), ended),
    }
  }
  /** Until then there is no Agent SDK. */
  function allowChildren(settings: object = {}) {
    const own = JSON.parse(readFileSync(world.settingsFile, 'utf8'))
    world.setSettings({ ...own, ...claudeCode.setUp(world).settings, ...settings })
  }
  /** Which of these words each of the two forks was sent. */
  function expectBoth(name: string, { has, lacks = [] }: { has: string[]; lacks?: string[] }) {
    for (const task of [`${name}-loop`, `${name}-native`]) {
      const words = JSON.stringify(asked.get(task)?.body ?? `no request for ${task}`)
      expect([task, [...has, ...lacks].filter((word) => words.includes(word))]).toEqual([task, has])
    }
  }
  return { world, open, asked, allowChildren, expectBoth }
}

test('forks of Claude Code, on our loop and native, have its conversation after parallel calls, a rewind, compaction and /clear', async () => {
  const reading = (name: string) => ({ name: 'Read', input: { file_path: name } })
  const { world, open, asked, allowChildren, expectBoth } = await hosting({
    DO_READ: { reasoning: 'PONDERED', calls: [reading('a.txt'), reading('b.txt')] },
    DO_FIRST: calling(
      start('TASK-first-loop', { provider: 'fork', persona: 'A PIRATE' }),
      start('TASK-first-native', { ...NATIVE, persona: 'A PIRATE', cwd: 'inner', tools: ['read_file'] }),
    ),
    DO_REWOUND: both('rewound'),
    DO_COMPACTED: both('compacted'),
    DO_CLEARED: both('cleared'),
  })
  allowChildren()
  for (const [name, text] of Object.entries({ a: 'ALPHA', b: 'BETA', c: 'GAMMA', 'inner/d': '' }))
    world.write(`${name}.txt`, text)

  const first = open(['--model', 'claude-sonnet-4-6'])
  await first.say('DO_READ them. The password is WALRUS, as in @c.txt')
  const { session_id: session, uuid } = first.said().findLast(({ type }) => type === 'assistant')
  expect(await first.say('DO_FIRST, with DETOUR')).toMatch(/did first-loop[^]*did first-native/)
  await first.close()

  expectBoth('first', { has: ['WALRUS', 'ALPHA', 'BETA', 'GAMMA', 'DETOUR', 'A PIRATE'] })
  const native = asked.get('first-native')!
  expect(native).toMatchObject({ model: 'claude-sonnet-4-6', tools: ['Read', 'mcp__subagent__report'] })
  expect(JSON.stringify(native.body)).toContain('"thinking":"PONDERED"')
  expect(JSON.stringify(native.body)).toContain(`working directory: ${join(world.workspace, 'inner')}`)
  expect(wordsOf(native)).not.toContain('Available agent types')

  const second = open(['--resume', session, '--resume-session-at', uuid])
  await second.say('DO_REWOUND')
  expectBoth('rewound', { has: ['WALRUS', 'ALPHA', 'BETA'], lacks: ['DETOUR'] })
  await second.say('/compact')
  await second.say('DO_COMPACTED')
  expectBoth('compacted', { has: ['THE-SUMMARY', 'did rewound-native'], lacks: ['WALRUS'] })
  await second.say('/clear')
  await second.say('The word is now OTTER')
  await second.say('DO_CLEARED')
  expectBoth('cleared', { has: ['OTTER'], lacks: ['THE-SUMMARY', 'WALRUS'] })
}, 240_000)

test("two windows that make the same call at once each fork their own conversation, and so do Claude Code's subagents", async () => {
  const together = gate()
  let waiting = 0
  const agent = (subagent_type: string, prompt: string) =>
    calling({ name: 'Agent', input: { description: 'x', prompt, subagent_type } })
  const { world, open, asked, allowChildren, expectBoth } = await hosting(
    {
      async DO_TWIN() {
        if (++waiting === 2) together.open()
        await together.pass()
        return calling(start('TASK-twin', { provider: 'fork' }))
      },
      'TASK-twin': 'one of two',
      DO_DELEGATE: agent('general-purpose', 'DO_INNER, with BADGER'),
      DO_INNER: both('inner'),
      DO_SPLIT: agent('fork', 'DO_BRANCH'),
      DO_BRANCH: both('branch'),
    },
    { CLAUDE_CODE_FORK_SUBAGENT: '1' },
  )
  allowChildren()
  const windows = { WALRUS: open(), OTTER: open() }

  await Promise.all(Object.entries(windows).map(([word, window]) => window.say(`DO_TWIN ${word}`)))

  const twins = world.model.requests.filter(({ model }) => model === 'child').map(wordsOf)
  expect(twins.map((words) => String(words.match(/WALRUS|OTTER/g))).sort()).toEqual(['OTTER', 'WALRUS'])

  await Promise.all([windows.WALRUS.say('DO_DELEGATE'), windows.OTTER.say('DO_SPLIT')])
  await expect.poll(() => asked.has('inner-native') && asked.has('branch-native'), { timeout: 90_000 }).toBe(true)
  expectBoth('inner', { has: ['BADGER'], lacks: ['WALRUS', 'OTTER'] })
  expectBoth('branch', { has: ['OTTER', 'DO_BRANCH'], lacks: ['WALRUS'] })
}, 240_000)

test('a native fork that starts late, in a worktree, has the conversation as at its call, and is forked once across kill -9', async () => {
  const slot = gate()
  const background = { run_in_background: true }
  const { world, open, asked, allowChildren } = await hosting({
    DO_GO: calling(
      start('TASK-blocker', { provider: 'claude-code', ...background }),
      start('TASK-late', { ...NATIVE, worktree: true, ...background }),
    ),
    'TASK-blocker': async () => (await slot.pass(), 'out of the way'),
    'TASK-late': HANG,
    DO_WAIT: calling(HOSTS['claude-code'].call('wait_agent', {})),
  })
  createRepository(world)
  allowChildren({ limits: { maxExternal: 1 } })
  const host = open()
  const [, late] = new Set((await host.say('DO_GO with WALRUS')).match(/sa_\w{10}/g))
  await host.say('And now OTTER')
  await host.say('/compact')
  const { session_id: session } = host.said().at(-1)
  const transcript = join(world.home, '.claude/projects', world.workspace.replace(/\W/g, '-'), `${session}.jsonl`)
  const messagesIn = (file: string) => readFileSync(file, 'utf8').match(/"parentUuid"/g)?.length
  await expect.poll(() => readFileSync(transcript, 'utf8')).toContain('<local-command-stdout>')
  const before = messagesIn(transcript)
  expect(asked.has('late')).toBe(false)

  slot.open()
  await expect.poll(() => asked.has('late'), { timeout: 90_000 }).toBe(true)
  await expect
    .poll(() => readFileSync(join(world.home, '.claude/projects/subagent-mcp-forks', forksIn(world)[0]), 'utf8'))
    .toContain('You are a fork')
  expect(messagesIn(transcript)).toBe(before)
  await killRuntime(world)
  await host.say('DO_WAIT')

  const settled = () => world.events(late).find(({ type }) => type === 'settled')
  await expect.poll(settled, { timeout: 90_000 }).toMatchObject({ notice: { stop_reason: 'completed' } })
  const resumed = world.model.requests.findLast(
    (request) => request.system.includes('worktree') && timesIn(request, 'WALRUS'),
  )
  expect(resumed).not.toBe(asked.get('late'))
  for (const request of [asked.get('late'), resumed])
    expect(['WALRUS', 'OTTER', 'THE-SUMMARY'].map((word) => timesIn(request, word))).toEqual([1, 0, 0])
  expect(forksIn(world)).toHaveLength(1)
}, 240_000)

test('a host with its own CLAUDE_CONFIG_DIR is forked with no Agent SDK, and one that keeps no transcript is refused', async () => {
  const { world, open, asked } = await hosting({ DO_GO: calling(start('TASK-go', { provider: 'fork' })) })
  const CLAUDE_CONFIG_DIR = join(world.home, 'elsewhere')
  renameSync(join(world.home, '.claude'), CLAUDE_CONFIG_DIR)
  renameSync(join(world.home, '.claude.json'), join(CLAUDE_CONFIG_DIR, '.claude.json'))

  const [kept, unkept] = await Promise.all([
    open([], { CLAUDE_CONFIG_DIR }).say('DO_GO with WALRUS'),
    open(['--no-session-persistence'], { CLAUDE_CONFIG_DIR }).say('DO_GO with OTTER'),
  ])

  expect(kept).toContain('did go')
  expect(wordsOf(asked.get('go')!)).toContain('WALRUS')
  expect(unkept).toContain('--no-session-persistence')
  expect(world.logs()).toHaveLength(1)
}, 120_000)

test.each([
  ['the newest', claudeCode],
  ['the oldest', oldestClaudeCode],
])(
  'a child on %s Claude Code forks itself, is forked both ways, and takes a history from our loop',
  async (_, backEnd) => {
    const itself = (options: object) => backEnd.ourTool('subagent', { prompt: cue('itself'), ...options })
    const { world, start, send, requestsFor } = await stage(backEnd, {
      source: [{ reasoning: 'PONDERED', calls: [backEnd.shell('echo WAL""RUS')] }, 'noted'],
      splits: [calling(itself(NATIVE)), 'split'],
      loop: [calling({ name: 'read_file', input: { path: 'a.txt' } }), 'read it'],
      hangs: [HANG],
    })
    world.write('a.txt', 'ALPHA')
    const { agent_id: source } = await start('source')
    await send(source, 'splits')
    expect(timesIn(requestsFor('itself')[0], 'WALRUS')).toBe(1)
    expect(wordsOf(requestsFor('itself')[0])).toContain(cue('splits'))

    await send(source, 'hangs', {})
    await expect.poll(() => requestsFor('hangs')).toHaveLength(1)
    const native = await start('native', { fork_from: source })
    const { agent_id: loop } = await start('loop', { provider: 'fork', fork_from: source })
    await start('back', { fork_from: loop })
    await send(native.agent_id, 'again')

    expect(native.result).toMatchObject({ output: 'did native', usage: { input_tokens: 10, output_tokens: 5 } })
    expect(JSON.stringify(requestsFor('native')[0].body)).toContain('"thinking":"PONDERED"')
    for (const part of ['native', 'loop', 'back', 'again']) {
      expect([part, timesIn(requestsFor(part)[0], 'WALRUS')]).toEqual([part, 1])
      expect(wordsOf(requestsFor(part)[0])).not.toContain(cue('hangs'))
    }
    expect(toolResults(requestsFor('back')[0]).at(-1)).toContain('ALPHA')
    expect(wordsOf(requestsFor('again')[0])).toContain('did native')
    expect(forksIn(world)).toHaveLength(3)
  },
  240_000,
)
