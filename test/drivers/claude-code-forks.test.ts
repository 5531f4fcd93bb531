import { randomUUID } from 'node:crypto'
import { appendFileSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, utimesSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { readChild, readHost } from '../../src/providers/claude-code/fork/read.ts'
import { intakeOf, writeSeed } from '../../src/providers/claude-code/fork/seed.ts'
import type { Descriptor, Fact } from '../../src/runtime/contract/events.ts'
import { digestOf, type Origin } from '../../src/runtime/contract/origin.ts'
import type { Turn } from '../../src/runtime/contract/provider.ts'
import { seedText } from '../../src/runtime/contract/seed-text.ts'
import type { Context } from '../../src/runtime/contract/settings.ts'
import { temporaryFileFor } from '../../src/runtime/util/temporary-file.ts'
import { homeVariables } from '../support/system.ts'

const ID = 'toolu_01AAAAAAAAAAAAAAAAAAAAAA'

const row = (type: string, uuid: string, parentUuid: string | null, content: unknown, id?: string) => ({
  type,
  uuid,
  parentUuid,
  message: { id, content },
})
const user = (uuid: string, parent: string | null, content: unknown = uuid) => row('user', uuid, parent, content)
const says = (uuid: string, parent: string) => row('assistant', uuid, parent, uuid, uuid)
const calls = (uuid: string, parent: string, id = ID, response = uuid, input = {}) =>
  row('assistant', uuid, parent, [{ type: 'tool_use', id, name: 'Read', input }], response)
const result = (uuid: string, parent: string, id: string) =>
  user(uuid, parent, [{ type: 'tool_result', tool_use_id: id, content: uuid }])

const childIn = (HOME: string) => ({
  context: { env: homeVariables(HOME), settings: { providers: {}, endpoints: {}, limits: {} } } as unknown as Context,
  descriptor: { data: { command: 'claude', args: [], passEnv: [] } } as unknown as Descriptor,
  signal: new AbortController().signal,
})

function machine() {
  const HOME = mkdtempSync(join(tmpdir(), 'sa-'))
  onTestFinished(() => rmSync(HOME, { recursive: true }))
  function append(path: string, rows: object[]) {
    const file = join(HOME, '.claude', path)
    mkdirSync(dirname(file), { recursive: true })
    appendFileSync(file, rows.map((each) => `${JSON.stringify(each)}\n`).join(''))
    return file
  }
  /** `socket` lists it as running. The server's own host has "own". */
  function session(rows: object[], socket?: string) {
    const sessionId = randomUUID()
    if (socket) append(`sessions/${socket}.json`, [{ sessionId, messagingSocketPath: socket }])
    const add = (more: object[], under = '') => append(`projects/p/${sessionId}${under}.jsonl`, more)
    return { file: add(rows), add, sessionId }
  }
  function read({ id = ID, env = {}, ...origin }: Origin & { id?: string; env?: object } = {}) {
    const context = {
      workspace: HOME,
      env: { ...homeVariables(HOME), CLAUDE_CODE_MESSAGING_SOCKET: 'own', ...env },
    } as unknown as Context
    const { signal } = new AbortController()
    return readHost({ origin: { meta: { 'claudecode/toolUseId': id }, ...origin }, context, signal })
  }
  /** The rows here say their own names. */
  const names = async (given?: Parameters<typeof read>[0]) =>
    seedText((await read(given)).entries)
      .match(/\b[A-Z]\d\b/g)
      ?.join(' ')
  return { HOME, append, session, read, names }
}

test('a call that reaches the disk late is waited for, and no earlier one with its id is taken', async () => {
  const { session, names } = machine()
  const own = session([user('U1', null), calls('C1', 'U1', 'call_0'), result('R1', 'C1', 'call_0')], 'own')
  session([user('U9', null), calls('C9', 'U9', 'call_0')], 'other')

  const reading = names({ id: 'call_0' })
  setImmediate(() => own.add([user('U2', 'R1'), calls('C2', 'U2', 'call_0')]))

  expect(await reading).toBe('U1 R1 U2')
})

test('of a session and its subagent with the same id, the one with the same arguments is taken', async () => {
  const { session, names } = machine()
  const own = session([user('U1', null), calls('C1', 'U1', 'call_0', 'm', { prompt: 'a' })], 'own')
  own.add([user('U2', null), calls('C2', 'U2', 'call_0', 'm', { prompt: 'b' })], '/subagents/workflows/w/agent-1')

  expect(await names({ id: 'call_0', digest: digestOf({ prompt: 'b' }) })).toBe('U2')
})

test('copies of a conversation count as one, and two that differ are refused', async () => {
  const { session, names } = machine()
  const rows = [user('U1', null), calls('C1', 'U1')]
  session([...rows, result('R1', 'C1', ID)], 'answered')
  session(rows, 'first')
  session(rows, 'copy')
  expect(await names({ isOverHttp: true })).toBe('U1')

  session([user('U2', null), calls('C2', 'U2')], 'twin')
  await expect(names({ isOverHttp: true })).rejects.toThrow('not certain which is yours')
})

test('where no session is listed, recent transcripts are searched and old ones are not', async () => {
  const { session, names } = machine()
  utimesSync(session([user('U1', null), calls('C1', 'U1')]).file, 0, 0)
  session([user('U2', null), calls('C2', 'U2')])

  expect(await names()).toBe('U2')
})

test('parallel results are kept in whatever order they came, and a rewound branch is not', async () => {
  const { session, read, names } = machine()
  const response = [calls('C1', 'U1', 'a', 'm'), calls('C2', 'C1', 'b', 'm'), result('R2', 'C2', 'b')]
  const skill = { ...user('S2', 'R2'), isMeta: true }
  const rewound = [{ ...user('M9', 'A1'), isMeta: true }, user('U9', 'M9'), says('A9', 'U9')]
  const rows = [user('U1', null), ...response, skill, result('R1', 'C1', 'a'), says('A1', 'R1'), ...rewound]
  const long = user('U2', 'A1', `U2 ${'é'.repeat(300_000)}`)
  appendFileSync(session([...rows, long, calls('C3', 'U2')], 'own').file, '{"type":"assis')

  expect(await names()).toBe('U1 R2 R1 S2 A1 U2')
  const { entries } = await read()
  expect(entries[1]).toMatchObject({ parts: [{ id: 'a' }, { id: 'b' }] })
  expect(entries.at(-2)).toEqual({ type: 'input', text: long.message.content })
})

test.each([
  { preservedMessages: { anchorUuid: 'S1', uuids: ['U2', 'A2'] } },
  { preservedSegment: { anchorUuid: 'S1', headUuid: 'U2', tailUuid: 'A2' } },
])('a compaction gives its summary, the messages that it kept, and what followed: %o', async (compactMetadata) => {
  const { session, read, names } = machine()
  const before = [user('U1', null), says('A1', 'U1'), user('U2', 'A1'), says('A2', 'U2')]
  const boundary = { type: 'system', subtype: 'compact_boundary', uuid: 'B', parentUuid: null, compactMetadata }
  session(
    [...before, boundary, { ...user('S1', 'B'), isCompactSummary: true }, user('U3', 'S1'), calls('C', 'U3')],
    'own',
  )

  expect(await names()).toBe('S1 U2 A2 U3')
  expect((await read()).entries[0]).toEqual({ type: 'compacted', summary: 'S1' })
})

test("the user's words and images are input, Claude Code's are not, and its list of tools is left out", async () => {
  const { session, read } = machine()
  const attached = (uuid: string, parentUuid: string, attachment: object) => {
    return { type: 'attachment', uuid, parentUuid, attachment, rendered: [{ content: uuid }] }
  }
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } }
  session(
    [
      user('U1', null, [{ type: 'text', text: '<system-reminder>x' }, image, { type: 'text', text: 'look' }]),
      attached('F1', 'U1', { type: 'file' }),
      attached('T1', 'F1', { type: 'deferred_tools_delta' }),
      attached('Q1', 'T1', { type: 'queued_command', commandMode: 'prompt', prompt: 'also this' }),
      { ...user('N1', 'Q1'), origin: { kind: 'task-notification' } },
      user('B1', 'N1', '<bash-stdout>x'),
      calls('C1', 'B1'),
    ],
    'own',
  )

  expect((await read()).entries).toMatchObject([
    { type: 'nudge', text: '<system-reminder>x' },
    { type: 'input', text: 'look', files: [{ mediaType: 'image/png', data: 'AAAA' }] },
    { type: 'nudge', text: 'F1' },
    { type: 'input', text: 'also this', isMidTurn: true },
    { type: 'nudge', text: 'N1' },
    { type: 'nudge', text: '<bash-stdout>x' },
    { type: 'assistant' },
  ])
})

test("a host's transcript with a gap is refused, and for a child's our log stands in", async () => {
  const { HOME, session, read } = machine()
  const { sessionId } = session([user('U1', null), user('U3', 'lost'), calls('C1', 'U3')], 'own')

  await expect(read()).rejects.toThrow('lacks a part of the conversation')
  expect(await readChild({ ...childIn(HOME), state: { session: sessionId, asked: true } })).toEqual({})
})

test("a conversation too long for the fork's own model is translated, and on its source's model never", async () => {
  const { HOME, session, read } = machine()
  const call = calls('C1', 'U1')
  const usage = { input_tokens: 5, cache_read_input_tokens: 400_000 }
  session([user('U1', null), { ...call, requestedModel: 'large', message: { ...call.message, usage } }], 'own')
  const { native } = await read()
  const { descriptor, ...lookup } = childIn(HOME)
  const isNativeOn = (model: string) => intakeOf({ ...descriptor, model }, { ...lookup, native }).isNative

  expect(['large', 'haiku', 'sonnet[1m]'].map(isNativeOn)).toEqual([true, false, true])
})

const GATEWAY = { ANTHROPIC_BASE_URL: 'https://gateway.example/v1' }

test.each([
  [{}, 'Anthropic'],
  [{ env: GATEWAY, route: 'customEndpoint', settings: GATEWAY }, 'gateway.example'],
  [{ env: { CLAUDE_CODE_USE_BEDROCK: '1', AWS_REGION: 'eu-west-1' } }, 'bedrock-runtime.eu-west-1.amazonaws.com'],
  [{ env: { CLAUDE_CODE_USE_VERTEX: '1', CLOUD_ML_REGION: 'global' } }, 'aiplatform.googleapis.com'],
  [{ env: GATEWAY, route: 'anthropic' }, 'Anthropic'],
  [{ route: 'customEndpoint' }, undefined],
  [{ settings: GATEWAY }, undefined],
  [{ env: { CLAUDE_CODE_USE_MANTLE: '1' } }, undefined],
  [{ isOverHttp: true }, undefined],
] as [{ env?: object; route?: string; settings?: object; isOverHttp?: boolean }, string | undefined][])(
  'the vendor of a host with %o is %s',
  async ({ route, settings, ...given }, vendor) => {
    const { append, session, read } = machine()
    append('settings.json', [{ env: settings }])
    session([{ type: 'api-request-route', provider: route }, user('U1', null), calls('C1', 'U1')], 'own')

    expect((await read(given)).vendor).toBe(vendor)
  },
)

test('a native fork leaves its source as it is and takes none of its rights, and begins with our copy once that is gone', async () => {
  const { HOME, session, read } = machine()
  const { file } = session([{ ...user('U1', null), permissionMode: 'bypassPermissions' }, calls('C1', 'U1')], 'own')
  const source = readFileSync(file, 'utf8')
  const seed = { native: (await read()).native, entries: [{ type: 'input', text: 'our copy' } as const] }
  const facts: Fact[] = []
  async function fork(id: string) {
    await writeSeed(seed, { agent: id, session: id, env: homeVariables(HOME), cwd: HOME }, {
      record: (fact) => void facts.push(fact),
    } as Turn)
    return readFileSync(join(HOME, `.claude/projects/subagent-mcp-forks/${id}.jsonl`), 'utf8')
  }

  const native = await fork('first')
  expect(native).toContain(`"tool_use_id":"${ID}"`)
  expect(native).not.toContain('bypassPermissions')
  expect(readFileSync(file, 'utf8')).toBe(source)

  rmSync(file)
  expect(await fork('second')).toContain('our copy')
  expect(facts).toMatchObject([{ type: 'note' }])
})

test('neither a kill nor a failed write leaves half a copy behind for good', async () => {
  const { HOME } = machine()
  const folder = join(HOME, '.claude/projects/subagent-mcp-forks')
  mkdirSync(join(folder, 'taken.jsonl'), { recursive: true })
  appendFileSync(temporaryFileFor(join(folder, 'sa_1')), 'left by a kill')

  const place = { agent: 'sa_1', session: 'taken', env: homeVariables(HOME), cwd: HOME }
  await expect(writeSeed({ entries: [{ type: 'input', text: 'secret' }] }, place, {} as Turn)).rejects.toThrow()

  expect(readdirSync(folder)).toEqual(['taken.jsonl'])
})
