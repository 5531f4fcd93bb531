import { chmodSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { hookReply } from '../../src/cli/origin.ts'
import { readGeminiHost } from '../../src/providers/acp/gemini-host.ts'
import { geminiVendor, mayLoadVendor } from '../../src/providers/acp/gemini-vendor.ts'
import { opencodeFork } from '../../src/providers/acp/opencode-fork.ts'
import { readOpencodeHost } from '../../src/providers/acp/opencode-host.ts'
import { opencodeVendor } from '../../src/providers/acp/opencode-vendor.ts'
import { digestOf, ORIGIN_ARGUMENT } from '../../src/runtime/contract/origin.ts'
import { seedText } from '../../src/runtime/contract/seed-text.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'
import { withFake } from './with-fake.ts'

const ARGS = { prompt: 'go on', provider: 'fork' }
const { signal } = new AbortController()

async function machine(env = {}) {
  const world = await createWorld()
  const { workspace, dataDir, settingsFile } = world
  const settings = { providers: {}, endpoints: {}, limits: { maxDepth: 3 } }
  const context = { env: { ...world.env, ...env }, workspace, dataDir, settingsFile, settings }
  const lookup = (added?: object, args = ARGS) => ({ context, signal, origin: { added, digest: digestOf(args) } })
  return { world, context, lookup }
}

test('the hook adds the session in place of one that the model wrote, and leaves other input alone', () => {
  const event = { session_id: 'own', tool_input: { ...ARGS, [ORIGIN_ARGUMENT]: { session: 'other' } } }
  expect(hookReply(event, {})).toEqual({
    hookSpecificOutput: { hookEventName: 'BeforeTool', tool_input: { ...ARGS, [ORIGIN_ARGUMENT]: { session: 'own' } } },
  })
  expect([undefined, 'text', { session_id: 'own' }].map((each) => hookReply(each, {}))).toEqual([{}, {}, {}])
})

describe("Gemini CLI's conversation", () => {
  const SESSION = 'aaaaaaaa-1'
  const [EARLY, NOW, LATER] = ['2026-01-01T10:00:00Z', '2026-01-01T11:00:00Z', '2026-01-01T12:00:00Z']
  const user = (id: string) => ({ id, timestamp: NOW, type: 'user', content: [{ text: id }] })
  const calls = (args: object, more = {}) => ({
    ...user('calling'),
    type: 'gemini',
    content: '',
    toolCalls: [{ id: 'c', name: 'mcp_subagent_subagent', args, ...more }],
  })
  async function withSession(records: object[], env = {}) {
    const { world, lookup } = await machine(env)
    const write = (name: string, header: object, rest: object[]) =>
      world.write(
        join(world.home, '.gemini/tmp/work/chats', name),
        [header, ...rest].map((each) => `${JSON.stringify(each)}\n`).join(''),
      )
    write('session-x-aaaaaaaa.jsonl', { sessionId: SESSION }, records)
    const subagent = (id: string, startTime: string) =>
      write(`${SESSION}/${id}.jsonl`, { sessionId: id, startTime }, [user(id), calls(ARGS)])
    return { subagent, read: (added: object = { session: SESSION }) => readGeminiHost(lookup(added)) }
  }

  test('lacks what was rewound or removed, and has what was changed', async () => {
    const $patch = { updates: [{ id: 'masked', content: [{ text: 'shorter' }] }], removeIds: ['removed'] }
    const history = [user('masked'), user('removed'), user('rewound'), user('also'), { $rewindTo: 'rewound' }]
    const { read } = await withSession([...history, { $patch }, user('last'), calls(ARGS)])
    expect((await read()).entries).toMatchObject([{ text: 'shorter' }, { text: 'last' }, { type: 'assistant' }])
  })

  test.for([
    ['without the hook', [calls(ARGS)], {}, /subagent-mcp setup gemini --write --hook/],
    ['for a path in place of an id', [calls(ARGS)], { session: `../chats/${SESSION}` }, /--hook/],
    ['for an id that only begins alike', [calls(ARGS)], { session: 'aaaaaaaa-2' }, /is not waiting/],
    ['when it waits for another call', [calls({ prompt: 'else' })], undefined, /is not waiting/],
    ['when that call is over', [calls(ARGS, { result: 'done' })], undefined, /is not waiting/],
    ['when it has gone on since', [calls(ARGS), user('more')], undefined, /is not waiting/],
    ['when it has an unknown record', [{ $forget: 1 }, calls(ARGS)], undefined, /does not know/],
  ] as const)('is refused %s', async ([, records, added, why]) => {
    const { read } = await withSession([user('secret'), ...records])
    await expect(read(added)).rejects.toThrow(why)
  })

  test('is that of the one subagent that makes the call now', async () => {
    const { read, subagent } = await withSession([user('main'), calls({ agent_name: 'generalist' })])
    subagent('stopped', EARLY)
    subagent('running', LATER)
    expect((await read()).entries[0]).toMatchObject({ text: 'running' })

    subagent('twin', LATER)
    await expect(read()).rejects.toThrow(/two of its agents/)
  })

  test('has no vendor unless the server has the URL that the hook saw', async () => {
    const { read } = await withSession([user('main'), calls(ARGS)])
    expect((await read()).vendor).toBe('Google')
    const seeing = (url: string) => ({ session: SESSION, urls: { GOOGLE_GEMINI_BASE_URL: url } })
    expect((await read(seeing('https://gateway.example'))).vendor).toBeUndefined()

    const other = await withSession([user('main'), calls(ARGS)], {
      GOOGLE_GEMINI_BASE_URL: 'https://gateway.example/v1',
    })
    expect((await other.read(seeing('https://gateway.example'))).vendor).toBe('gateway.example')
    expect((await other.read(seeing('https://else.example'))).vendor).toBeUndefined()
    expect((await other.read()).vendor).toBeUndefined()
  })

  test('is at the address for its kind of login', async () => {
    const { world, context } = await machine({ GOOGLE_GEMINI_BASE_URL: 'https://gateway.example' })
    const vendorWith = (folder: string, selectedType: string) => {
      world.write(join(folder, '.gemini/settings.json'), JSON.stringify({ security: { auth: { selectedType } } }))
      return geminiVendor(context.env, world.workspace)
    }
    expect(vendorWith(world.home, 'oauth-personal')).toBe('Google')
    expect(vendorWith(world.home, 'vertex-ai')).toBe('aiplatform.googleapis.com')
    expect(vendorWith(world.home, 'gemini-api-key')).toBe('gateway.example')
    expect(vendorWith(world.workspace, 'oauth-personal')).toBeUndefined()

    expect(mayLoadVendor(context.env, world.workspace)).toBe(false)
    world.write(join(world.home, '.gemini/.env'), 'CODE_ASSIST_ENDPOINT=https://else.example')
    expect(mayLoadVendor(context.env, world.workspace)).toBe(true)
  })
})

describe("opencode's conversation", () => {
  const ADDED = { session: 'ses_1', response: 'calling', call: 'c', baseUrl: '' }
  const message = (id: string, role: string, parts: object[], more = {}) => ({
    info: { id, role, time: { created: 1 }, providerID: 'anthropic', modelID: 'm', ...more },
    parts,
  })
  const said = (text: string, role = 'user', more = {}) => message(text, role, [{ type: 'text', text }], more)
  const calls = (status: string, input: object = ARGS) =>
    message('calling', 'assistant', [
      { type: 'tool', callID: 'c', tool: 'subagent_subagent', state: { status, input } },
    ])
  async function read(messages: object[], added: object = ADDED) {
    needs('a POSIX shell')
    // The server's own variables say nothing of where the host sends.
    const { world, context, lookup } = await machine({ ANTHROPIC_BASE_URL: 'https://else.example' })
    const file = world.write('session.json', JSON.stringify({ info: { directory: world.workspace }, messages }))
    const command = world.write(join(world.root, 'opencode'), `#!/bin/sh\nexec cat '${file}'`)
    chmodSync(command, 0o755)
    world.write(join(world.dataDir, '.keep'), '')
    context.settings.providers = { opencode: { command } }
    return readOpencodeHost(lookup(added))
  }

  test('is the summary, the messages that were kept and all up to the call', async () => {
    const { entries, vendor, model } = await read([
      said('dropped'),
      said('kept'),
      message('asked', 'user', [{ type: 'compaction', tail_start_id: 'kept' }]),
      said('summary', 'assistant', { summary: true, finish: 'stop', parentID: 'asked' }),
      said('failed', 'assistant', { error: { name: 'APIError' } }),
      said('request'),
      calls('running', { ...ARGS, [ORIGIN_ARGUMENT]: ADDED }),
      said('queued'),
    ])
    expect(seedText(entries).match(/^> .*/gm)).toEqual([
      '> summary',
      '> kept',
      '> request',
      `> ${JSON.stringify(ARGS)}`,
    ])
    expect([vendor, model]).toEqual(['Anthropic', 'anthropic/m'])
  })

  test.for([
    ['without the plugin', calls('running'), {}, /subagent-mcp setup opencode --write --hook/],
    ['for a flag in place of an id', calls('running'), { ...ADDED, session: '--help' }, /--hook/],
    ['for an address that a model wrote', calls('running'), { ...ADDED, response: 'earlier' }, /ours is not installed/],
    ['when it waits for another call', calls('running', { prompt: 'else' }), ADDED, /is not waiting/],
    ['when that call is over', calls('completed'), ADDED, /is not waiting/],
  ] as const)('is refused %s', async ([, last, added, why]) => {
    await expect(read([said('secret'), last], added)).rejects.toThrow(why)
  })

  test("is at the address that is really used, whatever its provider's name", () => {
    expect(opencodeVendor('anthropic/m', 'https://gateway.example', {})).toBe('gateway.example')
    expect(opencodeVendor('anthropic/m', '', { ANTHROPIC_BASE_URL: 'https://env.example' })).toBe('env.example')
    expect(opencodeVendor('openrouter/google/m', 'https://openrouter.ai', {})).toBe('google through openrouter.ai')
  })

  test('is not copied natively into another folder, or once its call is undone', async () => {
    const methods: string[] = []
    const fork = opencodeFork(async (path, shape, { method = 'GET' } = {}) => {
      methods.push(method)
      return shape.parse(path.includes('/message') ? [{ info: { time: { created: 2 }, cost: 3 } }] : { id: 'ses_2' })
    })
    const source = { session: 'ses_1', folder: '/', message: 'calling', count: 1 }

    expect(await fork({ ...source, lastAt: 2 }, { cwd: '/', signal })).toEqual({ sessionId: 'ses_2', cost: 3 })
    expect(await fork({ ...source, lastAt: 1 }, { cwd: '/', signal })).toBeUndefined()
    expect(await fork({ ...source, lastAt: 2 }, { cwd: '/worktree', signal })).toBeUndefined()
    expect(methods).toEqual(['POST', 'GET', 'POST', 'GET', 'DELETE'])
  })
})

test('any ACP agent is sent its history and persona until it has kept them, and never its source session', async () => {
  const { begin, settled, send, received } = await withFake('acp')
  const source = await begin([{ say: 'a WALRUS' }])
  await settled(source)

  const fork = await begin([{ reply: { stopReason: 'refusal' } }], { forkFrom: source, persona: 'A heron.' })
  await settled(fork)
  await send(fork, [{ say: 'kept' }])
  const { output, notes } = await send(fork, [{ say: 'again' }])

  const prompts = received('session/prompt').map((each) => /> a WALRUS.*A heron/.test(JSON.stringify(each)))
  expect(prompts).toEqual([false, true, true, false])
  expect(received('session/new')).toHaveLength(2)
  expect([output, notes.join()]).toEqual(['again', expect.stringContaining('as that agent showed them')])
})
