import { once } from 'node:events'
import { createServer, request as forward } from 'node:http'
import type { AddressInfo } from 'node:net'
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import type { SettingsInput } from '../../src/index.ts'
import type { Settlement } from '../../src/runtime/contract/notice.ts'
import { doctor } from '../doctor/doctor.ts'
import { createWorld } from '../support/world.ts'
import { MODEL, type Server, useLocalServers } from './local/servers.ts'
import { KEPT, READ, SEEN, TASK } from './local/weights.ts'

const servers = useLocalServers()

const DONE = { stop_reason: 'completed', output: KEPT }
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=='

/** Each digit is a token, so this takes four times the tokens that its size suggests. */
const digits = (tokens: number) => `${'1234567890'.repeat(10).slice(1)}\n`.repeat(Math.round(tokens / 100))
const words = (tokens: number) => `${'word '.repeat(99)}\n`.repeat(Math.round(tokens / 100))
/** The marks are at both ends, which a summary keeps. */
const longFile = (text: string) => `${SEEN}${SEEN}\n${text}${SEEN}${SEEN}`

const AWKWARD_SCHEMA = {
  type: 'object',
  properties: {
    anything: true,
    long: { type: 'string', maxLength: 4096 },
    code: { type: 'string', pattern: '\\d+(?=px)' },
    owner: { $ref: '#/$defs/person' },
    list: { type: 'array', items: true, maxItems: 5000 },
    either: { oneOf: [{ const: 'none' }, { type: 'integer' }], description: 'One of two.' },
    untyped: { description: 'Has no type.' },
  },
  $defs: { person: { type: 'object', properties: { boss: { $ref: '#/$defs/person' } } } },
}

async function userOf(env: Record<string, string>, settings: SettingsInput = {}) {
  const world = await createWorld({ settings })
  Object.assign(world.env, env)
  world.write('a.txt', `pelican ${SEEN}`)
  const runtime = await world.runtime()
  const settled = async (id: string) => (await runtime.wait([id])).at(-1) as Settlement
  return {
    world,
    runtime,
    settled,
    run: async (prompt: string, options = {}) => {
      const { id } = await runtime.startContinuable({ prompt, ...options })
      return { id, ...(await settled(id)) }
    },
    facts: (id: string, type: string) => world.events(id).filter((event) => event.type === type),
  }
}
type User = Awaited<ReturnType<typeof userOf>>

const onOllama = (url: string) => ({ SUBAGENT_MODEL: `ollama/${MODEL}`, OLLAMA_BASE_URL: url })
const onCompatible = (url: string, model = MODEL) => ({ SUBAGENT_MODEL: `compatible/${model}`, SUBAGENT_BASE_URL: url })

async function expectCallsAndFollowUp({ run, runtime, settled, facts }: User) {
  const { id, ...first } = await run(`${TASK} ${READ} ${READ}`)
  expect(first).toMatchObject({ stop_reason: 'completed', output: expect.stringContaining(KEPT) })
  await runtime.followup(id, READ)
  expect(await settled(id)).toMatchObject({ stop_reason: 'completed', output: expect.stringContaining(KEPT) })
  expect(facts(id, 'tool-result').map(({ text }) => text)).toEqual(Array(3).fill(expect.stringContaining('pelican')))
}

async function expectOverflowSurvived({ world, run, facts }: User, text: string, options = {}) {
  world.write('a.txt', longFile(text))
  const { id, ...settlement } = await run(`${TASK} ${READ}`, options)
  expect(settlement).toMatchObject(DONE)
  expect(facts(id, 'compacted')).not.toEqual([])
}

async function expectAwkwardSchemaTaken({ runtime, run }: User) {
  const odd = {
    name: 'odd',
    description: 'Odd.',
    inputSchema: AWKWARD_SCHEMA,
    readOnly: true,
    call: async () => ({ text: '' }),
  }
  runtime.registerContinuableSetup(() => ({ tools: [odd] }))
  expect(await run(`${TASK} ${READ}`)).toMatchObject(DONE)
}

/** A proxy that passes on only the routes that match. */
async function proxyTo(url: string, routes: RegExp): Promise<string> {
  const proxy = createServer((request, response) => {
    const { url: path = '', method } = request
    if (!routes.test(path)) return void response.writeHead(404).end()
    const headers = { 'content-type': 'application/json' }
    request.pipe(
      forward(url + path, { method, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
      ),
    )
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => proxy.close().closeAllConnections())
  return `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`
}

describe('Ollama with its default context of 4,096 tokens', () => {
  let ollama: Server
  beforeAll(async () => void (ollama = await servers.ollama()), 120_000)
  const generate = (fields: object) =>
    fetch(`${ollama.url}/api/generate`, { method: 'POST', body: JSON.stringify({ model: MODEL, ...fields }) })
  async function unload() {
    await generate({ keep_alive: 0 })
    const loaded = async () => (await fetch(`${ollama.url}/api/ps`)).text()
    await vi.waitUntil(async () => !(await loaded()).includes(`"${MODEL}:`), { timeout: 60_000 })
  }

  test('runs calls and a follow-up', async () => expectCallsAndFollowUp(await userOf(onOllama(ollama.url))))

  test('is made to hold a longer task, even at an address that does not say that it is Ollama', async () => {
    const { run, facts } = await userOf(onCompatible(ollama.url))
    const { id, ...settlement } = await run(`${TASK} ${READ} ${words(4200)}`, { tools: ['read_file'] })
    expect(settlement).toMatchObject(DONE)
    expect(facts(id, 'usage').map(({ usage }) => usage.input_tokens > 4200)).toEqual([true, true])
    expect(facts(id, 'compacted')).toEqual([])
  })

  test('takes an effort', async () => {
    const { run } = await userOf(onOllama(ollama.url))
    const settlement = await run(TASK, { tools: ['read_file'], effort: 'high' })
    expect(settlement).toMatchObject(DONE)
    expect(settlement.notes).toBeUndefined()
  })

  test('takes a tool with an awkward schema', async () => expectAwkwardSchemaTaken(await userOf(onOllama(ollama.url))))

  test('gives tools to a model whose template has none', async () =>
    expectCallsAndFollowUp(await userOf(onCompatible(await proxyTo(ollama.url, /./), 'toolless'))))

  test('refuses an image for a model that cannot see', async () => {
    const { world, run } = await userOf(onOllama(ollama.url))
    world.write('shot.png', Buffer.from(PIXEL, 'base64'))
    await expect(run('Look.', { files: ['shot.png'] })).rejects.toThrow(/shot\.png.*takes only text/)
  })

  test('passes doctor, and holds a longer task of the built program', async () => {
    const [world, env] = [await createWorld(), onOllama(ollama.url)]
    expect(await world.cli(['run', `${TASK} ${words(2000)}`], { env })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(KEPT),
    })
    const { found } = await doctor(world, env)
    expect(found[`context of ollama/${MODEL}`]).toMatch(/^ok: 32768 tokens/)
  })

  test('compacts after an overflow that no estimate foresaw, and keeps its task', async () => {
    const user = await userOf(onOllama(ollama.url), { endpoints: { ollama: { contextTokens: 8000 } } })
    await expectOverflowSurvived(user, digits(8000), { tools: ['read_file'] })
  })

  describe('where its size cannot be chosen', () => {
    const IN_ANTHROPIC_FORMAT = { endpoints: { ollama: { api: 'anthropic' as const } } }

    test.for([
      ['is not loaded', unload],
      ['was loaded larger by another program', () => generate({ options: { num_ctx: 32_768 } })],
    ] as const)('a long task is refused with the fix, and doctor warns, if the model %s', async ([, prepare]) => {
      await prepare()
      const { world, run } = await userOf(onOllama(await proxyTo(ollama.url, /./)), IN_ANTHROPIC_FORMAT)
      const diagnostic = expect.stringMatching(/context of 4096 tokens.*OLLAMA_CONTEXT_LENGTH/)
      expect(await run(`${TASK} ${READ} ${words(6000)}`)).toMatchObject({ stop_reason: 'limit', diagnostic })
      expect((await doctor(world)).found[`context of ollama/${MODEL}`]).toMatch(
        /^warning: 4096 .*OLLAMA_CONTEXT_LENGTH/,
      )
    })

    test('a short task, with the default tools, is fitted into it', async () => {
      await unload()
      const user = await userOf(onOllama(await proxyTo(ollama.url, /^(?!\/api\/chat)/)))
      await expectOverflowSurvived(user, words(5000))
    })

    test.for([
      ['a long result', words, 1000],
      ['a result that fits only without the task', words, -300],
      ['such a result of four times the tokens that its size suggests', digits, -300],
    ] as const)('keeps its task beside %s, behind a proxy that hides its size', async ([, textOf, excess]) => {
      const user = await userOf(onCompatible(await proxyTo(ollama.url, /completions$/)))
      // The first child reveals the size, and later ones get a system prompt to suit it.
      await user.run(TASK, { tools: ['read_file'] })
      const { usage } = await user.run(TASK, { tools: ['read_file'] })
      user.world.write('a.txt', longFile(textOf(4096 - usage.input_tokens + excess)))
      const { id, ...settlement } = await user.run(`${TASK} ${READ} ${words(500)}`, { tools: ['read_file'] })
      expect(settlement).toMatchObject(DONE)
      expect(user.facts(id, 'compacted')).not.toEqual([])
    })
  })
})

describe('llama.cpp with 12,288 tokens that four slots share', () => {
  let llama: Server
  beforeAll(async () => void (llama = await servers.llamaCpp(12_288)), 120_000)

  test('runs calls and a follow-up', async () => expectCallsAndFollowUp(await userOf(onCompatible(llama.url))))

  test("runs calls and a follow-up in Anthropic's format", async () =>
    expectCallsAndFollowUp(await userOf(onCompatible(llama.url), { endpoints: { compatible: { api: 'anthropic' } } })))

  test('is sent nothing too long where an estimate can tell', async () => {
    const before = llama.log().length
    const user = await userOf(onCompatible(llama.url))
    user.world.write('a.txt', longFile(words(5000)))
    const { id, ...settlement } = await user.run(`${TASK} ${READ} ${words(2000)}`)
    expect(settlement).toMatchObject(DONE)
    expect(user.facts(id, 'compacted')).not.toEqual([])
    expect(llama.log().slice(before)).not.toMatch(/exceed/)
  })

  test('compacts after an overflow that no estimate foresaw, and keeps its task', async () => {
    const before = llama.log().length
    await expectOverflowSurvived(await userOf(onCompatible(llama.url)), digits(12_000))
    expect(llama.log().slice(before)).toMatch(/exceeds the available context size/)
  })

  test('takes a tool with an awkward schema', async () =>
    expectAwkwardSchemaTaken(await userOf(onCompatible(llama.url))))

  test('finishes four children that fit only one at a time', async () => {
    const { run } = await userOf(onCompatible(llama.url))
    const tasks = ['A', 'B', 'C', 'D'].map((name) => `${name} ${TASK} ${READ} ${READ} ${words(3000)}`)
    expect(await Promise.all(tasks.map((task) => run(task)))).toMatchObject(tasks.map(() => DONE))
    expect(llama.log()).toMatch(/Context size has been exceeded/)
  })
})

describe('llama.cpp', () => {
  const TURNS =
    '{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n'

  test('with a template that has no tool turns runs calls and a follow-up', async () => {
    const alternating = `{% for m in messages[1:] %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Roles must alternate') }}{% endif %}{% endfor %}`
    const template = `{% if messages[0].role == 'system' %}${alternating}{% endif %}${TURNS}`
    const { url, stop } = await servers.llamaCpp(12_288, template)
    onTestFinished(stop)
    await expectCallsAndFollowUp(await userOf(onCompatible(url)))
  })

  test("with a template that takes only call ids of nine characters, as Mistral's do, runs calls", async () => {
    const isLong = "m.role == 'tool' and m.tool_call_id | length != 9"
    const check = `{% for m in messages %}{% if ${isLong} %}{{ raise_exception('An id is too long') }}{% endif %}{% endfor %}`
    const { url, stop } = await servers.llamaCpp(12_288, check + servers.template())
    onTestFinished(stop)
    await expectCallsAndFollowUp(await userOf(onCompatible(url)))
  })

  test('that is too small refuses a long task with the fix, and doctor warns', async () => {
    const { url, stop } = await servers.llamaCpp(4096)
    onTestFinished(stop)
    const { world, run } = await userOf(onCompatible(url))
    const diagnostic = expect.stringMatching(/context of 4096 tokens.*--ctx-size/)
    expect(await run(`${TASK} ${words(6000)}`)).toMatchObject({ stop_reason: 'limit', diagnostic })
    expect((await doctor(world)).found[`context of compatible/${MODEL}`]).toMatch(/^warning: 4096 .*--ctx-size/)
  })
})
