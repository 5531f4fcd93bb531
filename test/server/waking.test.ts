// Who is woken, and when. The server's part and the waiters run in this process; `test/real` has the hosts themselves.
import { appendFileSync, chmodSync, existsSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Conversations, START_WAITING, WILL_BE_WOKEN } from '../../src/cli/wake/conversations.ts'
import { History, MAX_ROUNDS } from '../../src/cli/wake/history.ts'
import { conversationOfProcess, Journal } from '../../src/cli/wake/journal.ts'
import { awaitWake, LAST_WAKE_MESSAGE, WAKE_MESSAGE, type Watch } from '../../src/cli/wake/waiter.ts'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import type { Origin } from '../../src/runtime/contract/origin.ts'
import { hostTools } from '../../src/tools/mcp/host.ts'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'

const session = (id: string, wakes = id): Origin => ({ client: 'opencode', added: { session: id, wakes } })
const CLAUDE: Origin = { client: 'claude-code' }

async function stage(env: Record<string, string> = {}) {
  const gates = new Map<string, ReturnType<typeof gate>>()
  const gateOf = (task: string) => gates.get(task) ?? gates.set(task, gate()).get(task)
  const world = await createWorld({ script: async ({ task }) => (await gateOf(task).pass(), `answer to ${task}`) })
  await world.runtime()
  const context = contextSource({ env: { ...world.env, ...env }, cwd: world.workspace })
  const client = new RuntimeClient({ release: { version: '0', builtAt: 0 }, context, launch: async () => undefined })
  onTestFinished(() => client.close())
  const { service } = client
  const conversations = new Conversations({ pollMs: 2 })
  const connection = { service, context, settings: () => undefined, namesInAgentFiles: async () => [] }
  const tools = hostTools(connection, { waking: (origin, now) => conversations.of(origin, now) })

  async function call(origin: Origin, name: string, input: object = {}) {
    const tool = tools.tools().find((each) => each.name === name)
    const result = await tool.call(input, { signal: new AbortController().signal, origin })
    result.sent?.(true)
    await tools.drained(10_000)
    return result
  }
  const journalOf = (conversation: string) => new Journal(world.dataDir, conversation)
  return {
    world,
    service,
    call,
    journalOf,
    /** `end` resolves once the child has settled, and reads nothing. */
    delegate: async (origin: Origin, prompt: string) => {
      const { text, structured } = await call(origin, 'subagent', { prompt, run_in_background: true })
      const id = structured.agent_id as string
      const isSettled = async () =>
        (await service.news({ hostPid: process.ppid })).children.some((child) => child.agentId === id && !child.isLive)
      return {
        id,
        text,
        release: gateOf(prompt).open,
        end: () => (gateOf(prompt).open(), expect.poll(isSettled).toBe(true)),
      }
    },
    /** `waitsOn` resolves true if it is still waiting after enough looks to have woken. */
    waiter: (conversation: string, watch: Partial<Watch> = {}) => {
      let onLook = () => {}
      const timing = { pollMs: 1, ...watch.timing }
      const outcome = awaitWake({ journal: journalOf(conversation), follow: async () => onLook(), ...watch, timing })
      function waitsOn() {
        let looks = 0
        const looked = new Promise((resolve) => (onLook = () => (++looks > 4 ? resolve(true) : undefined)))
        return Promise.race([looked, outcome.then(() => false)])
      }
      return { outcome, waitsOn }
    },
  }
}

test('of two sessions on one server, each is woken for its own children, once, and reads only their news', async () => {
  const { call, delegate, waiter, journalOf } = await stage()
  const [alpha, beta] = [await delegate(session('a'), 'alpha'), await delegate(session('b-task', 'b'), 'beta')]
  expect(alpha.text).toContain(WILL_BE_WOKEN)
  // A host's own subagent is not woken: the session above it is.
  expect(beta.text).not.toContain('woken')
  for (const id of ['a', 'b']) journalOf(id).append({ type: 'ended' })
  const [a, b] = [waiter('a'), waiter('b')]

  await beta.end()
  expect(await b.outcome).toBe(WAKE_MESSAGE)
  expect(await a.waitsOn()).toBe(true)
  journalOf('b').append({ type: 'ended' })
  expect(await waiter('b').outcome).toBeUndefined()

  await alpha.end()
  expect(await a.outcome).toBe(WAKE_MESSAGE)
  for (const [id, agent_id] of [
    ['a', alpha.id],
    ['b', beta.id],
  ])
    expect((await call(session(id), 'wait_agent', { timeout_seconds: 0 })).structured.notices).toMatchObject([
      { agent_id },
    ])
})

test('an agent passes to the session that gives it work, and a deleted session hides nothing', async () => {
  const { world, call, delegate, waiter, journalOf } = await stage()
  const [alpha, beta] = [await delegate(session('a'), 'alpha'), await delegate(session('b'), 'beta')]
  await call(session('b'), 'send_message', { agent_id: alpha.id, message: 'more' })
  journalOf('a').append({ type: 'ended' })
  await alpha.end()
  expect(await waiter('a').outcome).toBeUndefined()

  await delegate(session('a'), 'other')
  await beta.end()
  const read = async () => (await call(session('a'), 'wait_agent', { timeout_seconds: 0 })).text
  expect(await read()).not.toContain('answer to beta')
  await world.cli(['wake', '--deleted', 'b'])
  expect(await read()).toContain('answer to beta')
})

test("waiting for another window's agent promises a wake only once that window has closed", async () => {
  const { world, call } = await stage()
  const context = contextSource({ env: world.env, cwd: world.workspace })
  const other = new RuntimeClient({ release: { version: '0', builtAt: 0 }, context, launch: async () => undefined })
  onTestFinished(() => other.close())
  const { agentId } = await other.service.start({ callId: '1', prompt: 'theirs' })
  const wait = async () => (await call(session('a'), 'wait_agent', { agent_ids: [agentId], timeout_seconds: 0 })).text

  expect(await wait()).toMatch(/^(?!.*woken).*still running/s)
  other.close()
  await expect.poll(wait).toContain(WILL_BE_WOKEN)
})

test('a journal that was removed for its age is followed when it begins again', async () => {
  const { world, delegate } = await stage()
  for (const task of ['one', 'two']) await delegate(session('a'), task)
  rmSync(join(world.dataDir, 'wakes'), { recursive: true })

  expect((await delegate(session('a'), 'three')).text).toContain(WILL_BE_WOKEN)
})

test('news is held during a turn and for a wait that will carry it, and a cleared conversation is not woken', async () => {
  const { call, delegate, waiter, journalOf } = await stage({ CLAUDE_CODE_ENTRYPOINT: 'cli' })
  const [conversation, hostPid] = [conversationOfProcess(process.ppid), process.ppid]
  const journal = journalOf(conversation)
  const first = await delegate(CLAUDE, 'first')
  // No hook has been heard from.
  expect(first.text).not.toContain('woken')
  journal.append({ type: 'began' })
  const second = await delegate(CLAUDE, 'second')
  expect(second.text).toContain(WILL_BE_WOKEN)

  const hook = waiter(conversation, { hostPid, mayMissEnd: true })
  await first.end()
  expect(await hook.waitsOn()).toBe(true)
  const waited = call(CLAUDE, 'wait_agent')
  expect(await hook.waitsOn()).toBe(true)
  journal.append({ type: 'ended' })
  expect(await hook.waitsOn()).toBe(true)
  const third = await delegate(CLAUDE, 'third')
  journal.append({ type: 'left' })
  expect(await hook.outcome).toBeUndefined()
  await third.end()
  journal.append({ type: 'began' }, { type: 'ended' })
  expect(await waiter(conversation, { hostPid }).outcome).toBeUndefined()
  second.release()
  expect((await waited).text).toContain('answer to third')
})

test('a turn whose end is never reported holds news back only for a while', async () => {
  const { delegate, waiter } = await stage()
  await (await delegate(session('a'), 'alpha')).end()

  expect(await waiter('a', { mayMissEnd: true, timing: { turnMs: 1 } }).outcome).toBe(WAKE_MESSAGE)
})

test('delegating on every wake ends at the bound, which is told, loses nothing, and spares earlier work', async () => {
  const { call, delegate, waiter, journalOf } = await stage()
  const [origin, journal] = [session('a'), journalOf('a')]
  const early = await delegate(origin, 'early')
  const { server, hostPid } = journal.read().latest
  const woke = { type: 'woke' as const, news: [] }
  for (let round = 0; round < MAX_ROUNDS; round++)
    journal.append({ type: 'ended' }, woke, { type: 'gave', agentId: 'sa_other', server, hostPid })
  journal.append({ type: 'ended' }, woke)

  const late = await delegate(origin, 'late')
  expect(late.text).toContain('Nothing wakes you for this work')
  journal.append({ type: 'ended' })
  const waiting = waiter('a')
  await late.end()
  expect(await waiting.waitsOn()).toBe(true)
  await early.end()
  expect(await waiting.outcome).toBe(LAST_WAKE_MESSAGE)
  journal.append({ type: 'ended' })
  expect(await waiter('a').outcome).toBeUndefined()

  // A turn that no wake began is the person's.
  journal.append({ type: 'ended' })
  expect(await waiter('a').outcome).toBe(WAKE_MESSAGE)
  expect((await call(origin, 'wait_agent')).text).toContain('answer to late')
})

test('wakes that give no work are not counted, and only the person starts the count again', () => {
  const history = new History()
  const turn = (isWoken: boolean, gives: boolean) => {
    if (isWoken) history.add({ type: 'woke', news: [] })
    history.add({ type: 'began' })
    for (const agentId of gives ? ['sa_1', 'sa_2'] : []) history.add({ type: 'gave', agentId, server: 's', hostPid: 1 })
    // Another hook may make the host go on, and stop again.
    history.add({ type: 'ended' })
    history.add({ type: 'ended' })
    return history.rounds
  }

  const rounds = [
    turn(false, true),
    turn(true, false),
    turn(true, true),
    turn(true, false),
    turn(true, true),
    turn(false, true),
  ]
  expect(rounds).toEqual([0, 0, 1, 1, 2, 0])
})

test('Gemini CLI is told to start the waiting command unless that runs', async () => {
  const { delegate, waiter, journalOf } = await stage()
  const gemini = (id?: string): Origin => ({ client: 'gemini-cli-mcp-client', added: id && { session: id } })
  // Without our hook.
  expect((await delegate(gemini(), 'bare')).text).not.toContain('woken')

  const alpha = await delegate(gemini('s1'), 'alpha')
  expect(alpha.text).toContain(START_WAITING)
  const waiting = waiter('s1', { stays: true })
  await waiting.waitsOn()
  expect((await delegate(gemini(), 'beta')).text).toContain(WILL_BE_WOKEN)
  journalOf('s1').append({ type: 'ended' })
  await alpha.end()
  expect(await waiting.outcome).toBe(WAKE_MESSAGE)
})

test('a Codex thread gets the pointer once its turn is over, a failure is told, and exec and subagents get no promise', async () => {
  needs('a POSIX shell')
  const { world, delegate, call, journalOf } = await stage({ SUBAGENT_WAKE: 'codex' })
  const [queued, broken] = [join(world.root, 'queued'), join(world.root, 'broken')]
  const script = `#!/bin/sh\n[ -e ${broken} ] && echo no queue >&2 && exit 1\necho "$@" >> ${queued}`
  chmodSync(world.write(join(world.home, '.local/bin/codex'), script), 0o755)
  const line = (type: string, payload: object) => `${JSON.stringify({ type, payload })}\n`
  function thread(digit: string, source: string) {
    const threadId = digit.repeat(36)
    const file = join(world.home, `.codex/sessions/2027/01/01/rollout-2027-01-01T00-00-00-${threadId}.jsonl`)
    world.write(file, line('session_meta', { source }) + line('event_msg', { type: 'task_started' }))
    const log = (type: string) => appendFileSync(file, line('event_msg', { type }))
    return { threadId, log, origin: { client: 'codex-mcp-client', meta: { threadId, sessionId: threadId } } }
  }
  const { threadId, origin, log } = thread('1', 'cli')
  const inner = { ...origin, meta: { threadId: thread('3', 'cli').threadId, sessionId: threadId } }
  for (const other of [thread('2', 'exec').origin, inner])
    expect((await delegate(other, 'other')).text).not.toContain('woken')

  const [alpha, beta] = [await delegate(origin, 'alpha'), await delegate(origin, 'beta')]
  const never = { agent_ids: [(await delegate(origin, 'never')).id], timeout_seconds: 0 }
  expect(alpha.text).toContain(WILL_BE_WOKEN)
  await alpha.end()
  expect(existsSync(queued)).toBe(false)
  log('task_complete')
  await expect
    .poll(() => existsSync(queued) && readFileSync(queued, 'utf8'))
    .toBe(`queue --thread ${threadId} --message ${WAKE_MESSAGE}\n`)

  world.write(broken, '')
  log('task_started')
  log('turn_aborted')
  await beta.end()
  await expect.poll(() => journalOf(threadId).read().heard.size).toBe(2)
  await expect.poll(async () => (await call(origin, 'wait_agent', never)).text).toMatch(/Nothing wakes you.*no queue/)
  expect((await call(origin, 'wait_agent', never)).text).not.toContain('woken')
})

test('the hook of release 0.1.0 is still told of a notice', async () => {
  const { service, delegate } = await stage()
  await (await delegate(CLAUDE, 'alpha')).end()

  expect(await service.wake({ hostPid: process.ppid })).toEqual({ due: true })
})
