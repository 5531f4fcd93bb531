import { once } from 'node:events'
import type { Socket } from 'node:net'
import { createInterface } from 'node:readline'
import { describe, expect, onTestFinished, test } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { startDaemon } from '../../src/daemon/daemon.ts'
import { acquireLock, connectToOwner } from '../../src/daemon/lock.ts'
import { secretOf } from '../../src/daemon/run-directory.ts'
import { ownVocabulary } from '../../src/daemon/vocabulary.ts'
import { serviceOf } from '../../src/runtime/contract/api.ts'
import { Refusal, RuntimeClosing } from '../../src/runtime/contract/errors.ts'
import { createWorld, type World } from '../support/world.ts'

// Each side meets a stand-in for the other here. test/package/released.test.ts has them meet the real release.

const release = { version: '1.0.0', builtAt: 0 }
const line = (frame) => `${typeof frame === 'string' ? frame : JSON.stringify(frame)}\n`
const contextOf = (world: World) => contextSource({ env: world.env, cwd: world.workspace })

describe('a server', () => {
  /** A client of a runtime that answers each call but `configure` with the frame that `answer` returns. */
  async function meeting(answer, { welcome = {}, settings = {} } = {}) {
    const world = await createWorld({ settings })
    const calls: { method: string; request }[] = []
    secretOf(world.dataDir)
    const lock = await acquireLock(world.dataDir, (socket) => {
      createInterface(socket.on('error', () => {})).on('line', (text) => {
        const { type, id, method, request } = JSON.parse(text)
        const greeting = { type: 'welcome', version: '0.9.0', pid: 1, embedded: false, agents: 1, ...welcome }
        if (type === 'hello') return void socket.write(line(greeting))
        if (method === 'ping') return void socket.write(line({ type: 'refusal', id, code: 'UNAVAILABLE', detail: '' }))
        calls.push({ method, request })
        socket.write(line(method === 'configure' ? { type: 'reply', id, value: null } : answer(id)))
      })
    })
    const client = new RuntimeClient({ release, context: contextOf(world), launch: async () => release })
    onTestFinished(() => lock?.release())
    onTestFinished(() => client.close())
    return { service: client.service, calls }
  }
  const ok = (id) => ({ type: 'reply', id, value: 'ok' })

  test.for([
    [
      'an unknown code',
      (id) => ({ type: 'refusal', id, code: 'NOVEL', detail: 'Why.' }),
      /^UNAVAILABLE: NOVEL: Why\.$/,
    ],
    ['a refusal of another shape', (id) => ({ type: 'refusal', id, detail: 7 }), /could not be read.*Restart/],
    ['a frame of an unknown type', (id) => ({ type: 'stream', id }), /could not be read/],
    ['a frame that names no call', () => ({ type: 'reply' }), /could not be read/],
    ['a line that is not JSON', () => '{"type":"reply","id"', /could not be read/],
  ] as const)('fails a call that is answered with %s, and goes on', async ([, odd, cause]) => {
    const answers = [odd, ok]
    const { service } = await meeting((id) => answers.shift()?.(id))

    await expect(service.definitions({})).rejects.toThrow(cause)

    expect(await service.definitions({})).toBe('ok')
  })

  test('fails at once on a welcome that it cannot read', async () => {
    const { service } = await meeting(ok, { welcome: { pid: 'one' } })
    await expect(service.definitions({})).rejects.toThrow(/could not be read/)
  })

  const CLOSING = 'The runtime is closing. Call again once it has restarted.'
  test.for([
    ['says so in a field', { protocol: 2 }, { detail: 'In any words.', retry: true }, 'ok'],
    ['speaks protocol 1', {}, { detail: CLOSING }, 'ok'],
    ['only has the same words', { protocol: 2 }, { detail: CLOSING }, `UNAVAILABLE: ${CLOSING}`],
  ] as const)('tells whether to call again when a closing runtime %s', async ([, welcome, refusal, expected]) => {
    const answers = [(id) => ({ type: 'refusal', id, code: 'UNAVAILABLE', ...refusal }), ok]
    const { service } = await meeting((id) => answers.shift()?.(id), { welcome })
    expect(await service.definitions({}).catch(({ message }) => message)).toBe(expected)
  })

  function older() {
    const vocabulary = JSON.parse(JSON.stringify(ownVocabulary()))
    for (const key of ['worktree', 'denyTools']) delete vocabulary.start[key]
    delete vocabulary.survey
    delete vocabulary.remove.take.unread
    vocabulary.read.view = ['answer']
    vocabulary.configure.settings.endpoints['*'].api = ['anthropic']
    delete vocabulary.configure.settings.limits.maxExternal
    delete vocabulary.configure.settings.endpoints['*'].contextTokens
    return { protocol: 2, vocabulary }
  }

  test.for([
    ['start', { callId: '1', prompt: 'work', worktree: true, denyTools: ['shell'] }, 'worktree, denyTools'],
    ['survey', {}, 'the call "survey"'],
    ['remove', { agentId: 'a', take: { running: true, unread: true } }, 'take.unread'],
    ['read', { agentId: 'a', view: 'diff', offset: 0 }, 'view: "diff"'],
  ] as const)(
    'names what an older runtime lacks for %s, and sends it no part of the call',
    async ([method, request, named]) => {
      const { service, calls } = await meeting(ok, { welcome: older() })

      await expect(service[method](request as never)).rejects.toThrow(`must wait for the new one: ${named}. Do without`)

      expect(calls.map((call) => call.method)).toEqual(['configure'])
    },
  )

  test('uses an older runtime for all that it knows: unused arguments and default settings hold nothing up', async () => {
    const { service } = await meeting(ok, { welcome: older() })
    expect(await service.start({ callId: '1', prompt: 'work', worktree: undefined, outputSchema: { any: {} } })).toBe(
      'ok',
    )
  })

  test('starts no work without a setting that an older runtime lacks, but can still watch and stop its agents', async () => {
    const settings = { limits: { maxExternal: 1, maxDepth: 1 }, endpoints: { compatible: { contextTokens: 9000 } } }
    const { service, calls } = await meeting(ok, { welcome: older(), settings })
    const named = /: (?=.*settings\.limits\.maxExternal)(?=.*settings\.endpoints\.compatible\.contextTokens)/

    await expect(service.start({ callId: '1', prompt: 'work' })).rejects.toThrow(named)
    await expect(service.send({ callId: '2', agentId: 'a', message: 'more' })).rejects.toThrow(named)

    expect([await service.wait({ until: 'all' }), await service.interrupt({ agentId: 'a' })]).toEqual(['ok', 'ok'])
    expect(calls[0]?.request.settings.limits).toEqual({ maxDepth: 1 })
  })

  test('holds back a whole endpoint whose API an older runtime lacks, so that its connection is not refused', async () => {
    const endpoints = { known: { api: 'anthropic' }, novel: { api: 'google' } }
    const { service, calls } = await meeting(ok, { welcome: older(), settings: { endpoints } })

    await expect(service.start({ callId: '1', prompt: 'work' })).rejects.toThrow('endpoints.novel.api: "google"')

    expect(calls[0]?.request.settings.endpoints).toEqual({ known: endpoints.known })
  })
})

describe('a runtime', () => {
  /** A raw connection to a runtime whose every method is `handle`. */
  async function serving(handle, hello) {
    const world = await createWorld()
    const connection = { service: serviceOf(handle), configure: async () => {}, close() {} }
    const runtime = { liveAgents: 0, connect: async () => connection, close: async () => {} }
    await startDaemon({ dataDir: world.dataDir, release, kind: 'shared', open: async () => runtime })
    const socket = (await connectToOwner(world.dataDir)) as Socket
    onTestFinished(() => void socket.destroy())
    const lines = createInterface(socket)
    const exchange = async (frame) => {
      socket.write(line(frame))
      return JSON.parse((await once(lines, 'line'))[0])
    }
    await exchange({ type: 'hello', secret: secretOf(world.dataDir), ...hello })
    const call = (method, request = {}) => exchange({ type: 'call', id: 1, method, request })
    await call('configure', await contextOf(world)())
    return call
  }
  const novel = () => Promise.reject(new Refusal('NOVEL' as never, 'Why.'))
  const closing = () => Promise.reject(new RuntimeClosing())
  const { detail } = new RuntimeClosing()

  test.for([
    ['a new code in protocol 1', novel, {}, { code: 'UNAVAILABLE', detail: 'NOVEL: Why.' }],
    ['a new code in protocol 2', novel, { protocol: 2 }, { code: 'NOVEL', detail: 'Why.' }],
    ['that it is closing in protocol 1', closing, {}, { code: 'UNAVAILABLE', detail }],
    ['that it is closing in protocol 2', closing, { protocol: 2 }, { code: 'UNAVAILABLE', detail, retry: true }],
  ] as const)('says %s', async ([, handle, hello, said]) => {
    const call = await serving(handle, hello)
    expect(await call('survey')).toEqual({ type: 'refusal', id: 1, ...said })
  })

  test("sends whole frames whatever a plugin's refusal holds, or a call returns", async () => {
    const call = await serving(async (method) => {
      if (method === 'survey') throw new Refusal(404 as never, undefined as never)
    }, {})
    expect(await call('survey')).toMatchObject({ code: 'UNAVAILABLE', detail: '404: undefined' })
    expect(await call('definitions')).toEqual({ type: 'reply', id: 1, value: null })
  })

  test.for(['start', 'teleport', 'constructor'])(
    'refuses a call of %s that it does not know in full',
    async (method) => {
      const call = await serving(() => expect.unreachable(), { protocol: 3 })
      expect(await call(method, { callId: '1', prompt: 'work', novel: true })).toMatchObject({
        code: 'UNAVAILABLE',
        detail: expect.stringMatching(/does not understand.*runtime stop/),
      })
    },
  )
})
