// Reading Codex's files, in the states that its current release cannot be brought to write.

import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { native, nativeItems } from '../../src/providers/codex/fork/native.ts'
import { readChild, readHost } from '../../src/providers/codex/fork/read.ts'
import { vendorOfHost } from '../../src/providers/codex/fork/vendor.ts'
import type { Descriptor } from '../../src/runtime/contract/events.ts'
import type { Context } from '../../src/runtime/contract/settings.ts'

const THREAD = '01a2cf69-f8c6-7083-a9e5-3414625e2d91'
const PNG = btoa('\x89PNG\r\n\x1a\nrest')
const { signal } = new AbortController()

const header = (more = {}) => ({ type: 'session_meta', payload: { model_provider: 'openai', ...more } })
const event = (type: string, more = {}) => ({ type: 'event_msg', payload: { type, ...more } })
const item = (type: string, more: object) => ({ type: 'response_item', payload: { type, ...more } })
const says = (role: string, text: string) => item('message', { role, content: [{ type: 'input_text', text }] })
const turn = (turn_id: string, text: string) => [event('task_started', { turn_id }), says('user', text)]
const CALL = item('function_call', { call_id: 'call_0', name: 'subagent', arguments: '{}' })
const PENDING = { type: 'assistant', parts: [{ type: 'tool-call', id: 'call_0', name: 'subagent', input: '{}' }] }
const linesOf = (records: (object | string)[]) =>
  records.map((each) => `${typeof each === 'string' ? each : JSON.stringify(each)}\n`).join('')

function homeWith(...records: (object | string)[]) {
  const home = mkdtempSync(join(tmpdir(), 'sa-'))
  onTestFinished(() => rmSync(home, { recursive: true }))
  mkdirSync(join(home, 'sessions'))
  const file = join(home, `sessions/rollout-2026-12-01T10-00-00-${THREAD}.jsonl`)
  writeFileSync(file, linesOf(records))
  const meta = { threadId: THREAD, callId: 'call_0', 'x-codex-turn-metadata': { turn_id: 'now' } }
  const context = { env: { CODEX_HOME: home }, settings: { providers: {} } } as unknown as Context
  return { home, file, context, read: (origin: object = { meta }) => readHost({ origin, context, signal }) }
}

test("an older release's rollback takes back turns and their compaction, and its context is no input", async () => {
  const { read } = homeWith(
    header(),
    says('user', '<environment_context>/old</environment_context>'),
    ...turn('1', 'kept'),
    '{"type":"response_item","payl',
    ...turn('2', 'taken back'),
    { type: 'compacted', payload: { message: 'summary' } },
    event('thread_rolled_back', { num_turns: 1 }),
    ...turn('now', 'go'),
    CALL,
  )

  expect((await read()).entries).toEqual([{ type: 'input', text: 'kept' }, { type: 'input', text: 'go' }, PENDING])
})

test('a call is cut at in its own turn, though its id was used before and the thread has gone on', async () => {
  const image = { type: 'input_image', image_url: `data:application/octet-stream;base64,${PNG}` }
  const result = item('function_call_output', { call_id: 'call_0', output: [image] })
  const { read, file } = homeWith(header(), ...turn('1', 'a'), CALL, result, ...turn('now', 'b'), CALL)
  appendFileSync(file, linesOf([result, ...turn('3', 'later'), CALL]))

  const conversation = await read()

  expect(conversation.entries.slice(2)).toMatchObject([
    { type: 'tool-result', name: 'subagent', files: [{ mediaType: 'image/png', data: PNG }] },
    { type: 'input', text: 'b' },
    PENDING,
  ])
  const point = native.parse(conversation.native)
  expect((await nativeItems(point, signal))?.slice(4)).toMatchObject([
    CALL.payload,
    { output: expect.stringContaining('forked') },
  ])
  writeFileSync(file, linesOf([header(), ...turn('1', 'rewritten'), CALL, result, ...turn('now', 'b'), CALL]))
  expect(await nativeItems(point, signal)).toBeUndefined()
})

test("a child's finished turns are ours: with one that a crash ended, and without any round of the open one", async () => {
  const opening = event('item_completed', { item: { client_id: 'msg_1 turn-9' } })
  const rounds = [...turn('2', 'open'), opening, event('turn_aborted'), ...turn('3', 'answer')]
  const { context } = homeWith(header(), ...turn('1', 'crashed'), ...rounds)
  const descriptor = { data: { command: 'codex', args: [], passEnv: [] } } as unknown as Descriptor
  const read = (openTurn?: string) => readChild({ descriptor, state: { threadId: THREAD }, openTurn, context, signal })

  expect((await read('turn-9')).entries).toEqual([{ type: 'input', text: 'crashed' }])
  expect((await read()).entries).toHaveLength(3)
})

test('a thread that cannot be read in full is refused with the cause', async () => {
  const based = homeWith(header({ history_base: { thread_id: 'lost', end_byte_offset: 9 } }), ...turn('now', 'a'), CALL)
  const changed = homeWith(header(), item('message', { content: 7 }), ...turn('now', 'a'), CALL)

  await expect(based.read()).rejects.toThrow('begins in the file of lost, which is gone')
  await expect(changed.read()).rejects.toThrow(`${changed.file} has what cannot be read`)
  await expect(changed.read({ meta: { threadId: THREAD } })).rejects.toThrow('does not say which thread and call')
})

const LAB = '[model_providers.lab]\nbase_url = "https://lab.example/v1"'
test.for([
  ['openai', {}, 'OpenAI'],
  ['openai', { 'config.toml': 'openai_base_url = "https://proxy.example/v1"' }, 'proxy.example'],
  ['openai', { 'work.config.toml': 'openai_base_url = "https://proxy.example/v1"' }, undefined],
  ['openai', { 'config.toml': 'not toml' }, undefined],
  ['lab', { 'config.toml': LAB }, 'lab.example'],
  ['lab', { 'work.config.toml': LAB }, 'lab.example'],
  ['lab', {}, undefined],
] as const)('the vendor of provider %s with %j is %s', async ([id, files, vendor]) => {
  const { home } = homeWith()
  for (const [name, text] of Object.entries(files)) writeFileSync(join(home, name), text)

  expect(await vendorOfHost(home, id, 'a-model')).toBe(vendor)
})

test.for(['OpenAI/Codex/config.toml', 'managed_config.toml'])(
  "on Windows, an administrator's gateway in %s is the vendor",
  async (name) => {
    const { home } = homeWith()
    mkdirSync(join(home, 'OpenAI/Codex'), { recursive: true })
    writeFileSync(join(home, name), 'openai_base_url = "https://proxy.example/v1"')
    vi.stubEnv('ProgramData', home)
    const platform = vi.spyOn(process, 'platform', 'get').mockReturnValue('win32')
    onTestFinished(() => void (platform.mockRestore(), vi.unstubAllEnvs()))

    expect(await vendorOfHost(home, 'openai', 'a-model')).toBe('proxy.example')
  },
)
