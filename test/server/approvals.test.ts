import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import {
  Client,
  type ElicitResult,
  InMemoryTransport,
  StreamableHTTPClientTransport,
} from '@modelcontextprotocol/client'
import { serveStdio } from '@modelcontextprotocol/server/stdio'
import MarkdownIt from 'markdown-it'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import * as z from 'zod'
import { awaitWakeOfProcess } from '../../src/cli/wake.ts'
import { WAKE_MESSAGE } from '../../src/cli/wake/waiter.ts'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { ToolServer } from '../../src/tools/mcp/adapter.ts'
import { hostTools } from '../../src/tools/mcp/host.ts'
import { listenHttp } from '../../src/tools/mcp/http.ts'
import { mentionRequests } from '../../src/tools/open-requests.ts'
import { formFor, verdictIn } from '../../src/tools/request-form.ts'
import { type HeldTurn, type Stage, stage } from '../rules/stage.ts'
import { WINDOWS } from '../support/system.ts'
import { replyOf } from '../support/mcp-host.ts'
import { NEW, newClient, OLD } from './clients.ts'
import { pending } from './stage.ts'

const ALLOW: ElicitResult = { action: 'accept', content: { answer: 'Allow' } }
const CODEX = 'codex-mcp-client'
const CANCEL: ElicitResult = { action: 'cancel' }

interface ShownForm {
  message: string
  fields: string[]
  withdrawn: AbortSignal
  answer(result: ElicitResult): void
}

/** A server in this process, under a host whose forms the test answers by hand, or all alike with `always`. */
async function hostOf(
  { world }: Stage,
  revision: string,
  {
    name = 'test',
    http = false,
    elicitation = {} as object | null,
    always = undefined as ElicitResult | undefined,
  } = {},
) {
  const context = contextSource({ env: world.env, cwd: world.workspace })
  const runtime = new RuntimeClient({ release: { version: '0', builtAt: 0 }, context, launch: async () => undefined })
  const tools = () =>
    hostTools({ service: runtime.service, context, settings: () => undefined, namesInAgentFiles: async () => [] })
  const options = { capabilities: elicitation ? { elicitation } : {} }
  const client = revision === NEW ? newClient(name, options) : new Client({ name, version: '1' }, options)
  const forms: ShownForm[] = []
  if (elicitation) {
    client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) => {
      const { promise, resolve } = deferred<ElicitResult>()
      const fields = 'requestedSchema' in params ? Object.keys(params.requestedSchema.properties) : []
      forms.push({ message: params.message, fields, withdrawn: mcpReq.signal, answer: resolve })
      return always ?? promise
    })
  }
  if (http) {
    const listener = await listenHttp()
    onTestFinished(() => listener.close())
    listener.admit('token', tools)
    const requestInit = { headers: { authorization: 'Bearer token' } }
    await client.connect(new StreamableHTTPClientTransport(new URL(listener.url), { requestInit }))
  } else {
    const [near, far] = InMemoryTransport.createLinkedPair()
    const toolSet = tools()
    serveStdio(() => new ToolServer(toolSet), { transport: far })
    await client.connect(near)
  }
  onTestFinished(() => client.close().finally(() => runtime.close()))
  const call = async (name: string, args: object = {}, given = {}) =>
    replyOf(await client.callTool({ name, arguments: { ...args } }, given))
  const form = (index: number) => vi.waitUntil(() => forms[index], { interval: 2, timeout: 20_000 })
  return { client, context, forms, form, call }
}

async function asking(revision: string, options?: Parameters<typeof hostOf>[2]) {
  const staged = await stage({ settings: { approvals: 'ask' } })
  const host = await hostOf(staged, revision, options)
  /** Resolves once the request is open. */
  async function ask({ turn }: HeldTurn, name = 'shared') {
    const folder = join(staged.world.root, name)
    mkdirSync(folder)
    const answered = turn.requestAccess!({ write: folder }, 'to keep notes', turn.signal)
    answered.catch(() => {})
    const find = async () => (await staged.runtime.approvals()).find(({ write }) => write === folder)
    const { request_id } = await vi.waitUntil(find, { interval: 2, timeout: 20_000 })
    return { folder, id: request_id, granted: () => answered.then(({ granted }) => granted) }
  }
  async function start(prompt = 'hold work', by = host) {
    await by.call('subagent', { prompt, run_in_background: true })
    return staged.puppet.held(prompt)
  }
  return { ...staged, staged, host, ask, start }
}

describe.each([
  [OLD, 'stdio'],
  [OLD, 'HTTP'],
  [NEW, 'stdio'],
  [NEW, 'HTTP'],
])('revision %s on %s', (revision, transport) => {
  const http = transport === 'HTTP'

  test("one call shows each request's form, starts one child and ends with its answer", async () => {
    const { host, puppet, ask, world, logged } = await asking(revision, { http, name: 'claude-code (via a proxy)' })
    const reply = host.call('subagent', { prompt: 'hold work' })
    const child = await puppet.held('hold work')
    const answers = [ALLOW, { action: 'decline' }, { action: 'accept', content: { answer: 'Deny' } }] as const

    for (const [index, answer] of answers.entries()) {
      const request = await ask(child, `folder${index}`)
      const form = await host.form(index)
      const folder = request.folder.includes(' ') ? `"${request.folder}"` : request.folder
      // A backslash is markup.
      expect(form.message.split('\n').slice(1)).toEqual([
        WINDOWS ? `\`${folder}\`` : folder,
        'Its reason: "to keep notes"',
      ])
      form.answer(answer)
      expect(await request.granted()).toBe(index === 0)
    }
    child.finish('written')

    expect((await reply).result.output).toBe('written')
    expect(world.logs()).toHaveLength(1)
    expect(logged(child.launch.id, 'access-answered').map(({ by }) => by)).toEqual(['host', 'host', 'host'])
  })

  test('a cancel leaves the request open, ends one wait and is not asked again', async () => {
    const { host, ask, start, runtime } = await asking(revision, { http, always: CANCEL })
    const child = await start()
    const request = await ask(child)

    const early = await host.call('wait_agent')
    const later = await pending(host, 'wait_agent')
    await runtime.approve(request.id)
    expect(await request.granted()).toBe(true)
    child.finish()

    const agent_id = child.launch.id
    expect(early).toMatchObject({ timed_out: false, running: [agent_id], isError: false })
    expect(early.structured.approvals).toEqual([{ request_id: request.id, agent_id, write: request.folder }])
    for (const told of [early.text, early.structured.next]) expect(told).toContain(`subagent-mcp approve ${request.id}`)
    expect((await later.reply).notices).toMatchObject([{ output: 'done' }])
    expect((await later.reply).structured).not.toHaveProperty('approvals')
    expect(host.forms).toHaveLength(1)
  })
})

describe.each([OLD, NEW])('revision %s', (revision) => {
  test("overlapping waits show a grandchild's request once, and another host shows none", async () => {
    const { host, start, puppet, staged } = await asking(revision, { always: ALLOW })
    const other = await hostOf(staged, revision, { always: ALLOW })
    const [parent, stranger] = [await start(), await start('hold other', other)]
    await parent.call('subagent', { prompt: 'hold below', provider: 'puppet', run_in_background: true })
    const { turn, finish } = await puppet.held('hold below')
    const waits = [
      await pending(other, 'wait_agent'),
      await pending(host, 'wait_agent'),
      await pending(host, 'wait_agent'),
    ]

    const { granted } = await turn.requestAccess!({ domain: 'example.org' }, 'docs', turn.signal)
    for (const end of [finish, parent.finish, stranger.finish]) end()
    await Promise.all(waits.map(({ reply }) => reply))

    expect([granted, host.forms.length, other.forms.length]).toEqual([true, 1, 0])
  })

  test("an ordinary host's form has no field, and its buttons are the answer", async () => {
    const { host, ask, start } = await asking(revision)
    const child = await start()
    await pending(host, 'wait_agent')
    const answers: ElicitResult[] = [{ action: 'accept' }, { action: 'accept', content: {} }, { action: 'decline' }]

    for (const [index, answer] of answers.entries()) {
      const request = await ask(child, `folder${index}`)
      const form = await host.form(index)
      form.answer(answer)
      expect([form.fields, await request.granted()]).toEqual([[], answer.action === 'accept'])
    }
  })

  test('an accept that carries no choice grants nothing in a host that can accept unseen', async () => {
    const always = { action: 'accept', content: {} } as const
    const { host, ask, start, runtime } = await asking(revision, { name: `${CODEX} (via a proxy)`, always })
    const { id } = await ask(await start())

    expect((await host.call('wait_agent')).text).toContain(id)
    expect(await runtime.approvals()).toHaveLength(1)
  })
})

test('a host without forms is told once by an early return, and then on every result', async () => {
  const { host, ask, puppet, runtime } = await asking(OLD, { elicitation: null })
  const reply = host.call('subagent', { prompt: 'hold work' })
  const child = await puppet.held('hold work')
  const { id } = await ask(child)

  expect(await reply).toMatchObject({ status: 'running', structured: { approvals: [{ request_id: id }] } })
  expect(await host.call('wait_agent', { timeout_seconds: 0 })).toMatchObject({ timed_out: true })
  expect((await host.call('list_agents')).text).toContain(`subagent-mcp deny ${id}`)
  await runtime.deny(id)
  expect((await host.call('list_agents')).text).not.toContain(id)
})

test('a form outlasts the wait that showed it, and is withdrawn when another answer comes first', async () => {
  const { host, ask, start, runtime } = await asking(OLD)
  const child = await start()
  const first = await ask(child, 'first')

  expect((await host.call('wait_agent', { timeout_seconds: 0 })).timed_out).toBe(true)
  ;(await host.form(0)).answer(ALLOW)
  expect(await first.granted()).toBe(true)

  await pending(host, 'wait_agent')
  const second = await ask(child, 'second')
  const { withdrawn } = await host.form(1)
  await runtime.deny(second.id)
  await expect.poll(() => withdrawn.aborted).toBe(true)
})

describe('a call that is repeated with an answer', () => {
  test('sends its message once, loses no result to a late answer, and says that the answer came late', async () => {
    const { host, ask, start, puppet, runtime, staged } = await asking(NEW)
    const { launch, finish } = await start()
    finish()
    const reply = host.call('send_message', { agent_id: launch.id, message: 'hold more', wait: true })
    const child = await puppet.held('hold more')
    const request = await ask(child)
    const form = await host.form(0)

    await runtime.deny(request.id)
    child.finish('without it')
    await staged.settled(launch.id)
    // The suspended call may never come back, so it keeps the outcome from no other.
    expect((await host.call('list_agents')).notices).toContainEqual(expect.objectContaining({ output: 'without it' }))
    form.answer(ALLOW)

    expect((await reply).result.output).toBe('without it')
    expect((await reply).text).toContain(`${request.id} was already denied`)
    expect(puppet.inputs).toEqual(['hold work', 'hold more'])
  })

  test("after the host's time leaves the outcome unread, since the host may have given the call up", async () => {
    const { host, ask, puppet, runtime, staged } = await asking(NEW)
    const reply = host.call('subagent', { prompt: 'hold work' })
    const child = await puppet.held('hold work')
    const { id } = await ask(child)
    const form = await host.form(0)
    await runtime.approve(id)
    child.finish('late')
    await staged.settled(child.launch.id)
    const now = Date.now
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + 60_000)
    onTestFinished(() => clock.mockRestore())

    form.answer(ALLOW)

    expect((await reply).result.output).toBe('late')
    expect((await host.call('wait_agent')).notices).toMatchObject([{ output: 'late' }])
  })

  test('runs nothing and grants nothing under a state that the server did not make', async () => {
    const { host, ask, start, runtime, world } = await asking(NEW)
    const { id } = await ask(await start())
    const params = {
      name: 'subagent',
      arguments: { prompt: 'again' },
      requestState: id,
      inputResponses: { form: ALLOW },
    }

    const reply = replyOf(await host.client.request({ method: 'tools/call', params }, z.looseObject({})))

    expect(reply).toMatchObject({ isError: true, text: expect.stringContaining('do not repeat it') })
    expect([(await runtime.approvals()).length, world.logs().length]).toEqual([1, 1])
  })

  test('can still be cancelled, which stops its child', async () => {
    const { host, puppet, staged } = await asking(NEW, { always: ALLOW })
    const { cancel } = await pending(host, 'subagent', { prompt: 'hold work' })
    const { turn, launch } = await puppet.held('hold work')
    await turn.requestAccess!({ domain: 'example.org' }, 'docs', turn.signal)

    cancel()

    expect((await staged.settled(launch.id)).stop_reason).toBe('aborted')
  })

  test("returns before the client's limit of rounds, and the next wait shows the other forms", async () => {
    const { host, ask, start, runtime } = await asking(NEW, { always: ALLOW })
    const children = [await start('hold one'), await start('hold two')]
    await Promise.all(Array.from({ length: 11 }, (_, index) => ask(children[index % 2], `folder${index}`)))

    expect((await host.call('wait_agent')).structured.approvals).toHaveLength(3)
    await host.call('wait_agent', { timeout_seconds: 0 })

    expect([host.forms.length, await runtime.approvals()]).toEqual([11, []])
  })

  test('may never come, so a much later wait shows its form again', async () => {
    const { host, ask, start } = await asking(NEW)
    const request = await ask(await start())
    await pending(host, 'wait_agent')
    await host.form(0)
    const now = performance.now.bind(performance)
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 60_000)
    onTestFinished(() => clock.mockRestore())

    await pending(host, 'wait_agent')
    ;(await host.form(1)).answer(ALLOW)

    expect(await request.granted()).toBe(true)
  })
})

test('an idle host is woken for a request', async () => {
  const { host, ask, start, world } = await asking(NEW)
  await ask(await start())

  expect(await awaitWakeOfProcess(world.dataDir, (await host.context()).hostPid!)).toBe(WAKE_MESSAGE)
})

test("the library's wait hears of a request, and goes on to the outcome", async () => {
  const staged = await stage({ settings: { approvals: 'ask' } })
  const { runtime } = staged
  const { id, turn, finish } = await staged.hold('work')
  const notices = runtime.wait([id], { onRequest: ({ request_id }) => runtime.approve(request_id) })

  const { granted } = await turn.requestAccess!({ domain: 'example.org' }, 'docs', turn.signal)
  finish(`granted: ${granted}`)

  expect(await notices).toMatchObject([{ output: 'granted: true' }])
})

describe('the words of a request', () => {
  const request = { request_id: 'rq_1', agent_id: 'sa_1', label: 'task', write: '/srv/data', reason: 'why' }

  test("a child's reason and label stay one quoted line, and a path hides no character", () => {
    const words = `"\n/safe\u001b[2J\u202e\u200b\u{e0041}${'x'.repeat(5000)}`
    const form = formFor({ ...request, write: '/srv/a\nb\u202e ', reason: words, label: words }, CODEX)!

    const [, path, reason, ...rest] = form.message.split('\n')
    expect([path, rest]).toEqual(['`"/srv/a\\nb\\u{202e} "`', []])
    expect(reason).toMatch(/^Its reason: `"\\" \/safe \[2J\\u\{202e\}\\u\{200b\}\\u\{e0041\}x{400,500}…"`$/)
    expect(form.choice?.detail).toMatch(/^[ -~…]{1,120}$/)
  })

  test('a folder is asked for with all that its grant opens', () => {
    expect(formFor(request, 'any')?.message).toContain('asks to read and write in the folder\n/srv/data\n')
  })

  test('shows a Windows path with single backslashes, unless it hides a character', () => {
    const shown = (write: string) => formFor({ ...request, write }, 'claude-code')?.message.split('\n')[1]
    expect(shown(String.raw`C:\Zoë Doe\u{202e}`)).toBe(String.raw`"C:\Zoë Doe\u{202e}"`)
    expect(shown('C:\\Zoë Doe\u202e')).toBe(String.raw`"C:\\Zoë Doe\u{202e}"`)
  })

  test('a host that renders Markdown shows the path, the reason and the label as they are', () => {
    const [write, reason, label] = ['/srv/__data__/<!--all-->', '`` ![a](http://a.test/b) `', '**www.a.test**']
    const { message } = formFor({ ...request, write, reason, label }, 'any')!

    const [{ children }] = new MarkdownIt({ html: true, linkify: true }).parseInline(message, {})
    const spans = children?.filter(({ type }) => type !== 'text' && type !== 'softbreak')
    expect(spans).toMatchObject(
      [write, `"${reason}"`, `"${label}"`].map((content) => ({ type: 'code_inline', content })),
    )
  })

  test('Claude Code, which cuts lines, gets the whole path in lines that fit, or no form', () => {
    const write = `/${'é字/'.repeat(30)}end`
    const lines = formFor({ ...request, write }, 'claude-code')!.message.split('\n')

    expect([lines.length, lines[1] + lines[2]]).toEqual([4, write])
    expect(formFor({ ...request, write: write.repeat(2) }, 'claude-code')).toBeUndefined()
    expect(formFor({ ...request, write: write.repeat(2) }, 'any')?.message).toContain(write.repeat(2))
  })

  test("Codex's decline by policy is nobody's answer", () => {
    const verdicts = [5, 3000].map((ms) => verdictIn('declined', 'codex-mcp-client', ms))
    expect([...verdicts, verdictIn('declined', 'claude-code', 5)]).toEqual([undefined, false, false])
  })

  test('a small result leaves a long path out, and does not cut it', () => {
    const mention = mentionRequests([{ ...request, write: '/x'.repeat(2000) }, request], 1000)!

    expect(mention.structured).toEqual({ approvals: [{ request_id: 'rq_1', agent_id: 'sa_1' }], more_approvals: 1 })
    expect(mention.text).not.toContain('/x')
  })
})
