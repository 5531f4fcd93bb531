import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { BACKGROUND, type Call, calling, cue, HANG, type Step, stage } from '../contract/back-end.ts'
import { killRuntime } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import { createRepository } from '../support/repository.ts'
import type { ModelRequest, Reply } from '../support/scripted-model.ts'
import type { World } from '../support/world.ts'
import { codex, configure, inScript, shell } from './codex.ts'
import { type CodexHost, startCodexHost } from './codex-host.ts'
import { installed } from './installed.ts'

const itemsOf = ({ body }: ModelRequest) => (body.input ?? []) as Record<string, unknown>[]
const sent = (request: ModelRequest | undefined) => JSON.stringify(request?.body)
const timesSent = (request: ModelRequest | undefined, text: string) => sent(request).split(text).length - 1
/** Those of the words that the model was sent. */
const among = (request: ModelRequest | undefined, ...words: string[]) =>
  words.filter((word) => timesSent(request, word) > 0)
const ours = (input: object): Call => ({ namespace: 'mcp__subagent', name: 'subagent', input })
const threadsIn = ({ home }: World) =>
  readdirSync(join(home, '.codex/sessions'), { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('.jsonl'),
  )

/** Codex compacts at a provider that is called OpenAI, and by itself at any other. */
const remoteProvider = ({ model }: World) =>
  `[model_providers.remote]\nname = "OpenAI"\nbase_url = "${model.url}/v1"\nenv_key = "SCRIPTED_KEY"`

function compaction(request: ModelRequest): Reply | undefined {
  if (request.input.includes('COMPACTION')) return 'SUMMARY-IN-WORDS'
  if (!itemsOf(request).some(({ type }) => type === 'compaction_trigger')) return undefined
  const item = { type: 'compaction', id: 'cmp_1', encrypted_content: 'SUMMARY-ENCRYPTED' }
  return { frames: [{ type: 'response.output_item.done', output_index: 0, item }] }
}

/** Codex, set up as a host and as a provider. Every model is at one address, and so is one vendor. */
async function hosting({ program = 'codex', limits = {} } = {}) {
  const parts: Record<string, Step[]> = {}
  const staged = await stage(codex, parts)
  const { world, settings, requestsFor } = staged
  const command = installed(`${program}/node_modules/.bin/codex`)
  world.setSettings({ limits, providers: { codex: { ...settings.providers?.codex, command } } })
  configure(world, { tables: remoteProvider(world), features: ', enable_request_compression = false' })
  expect(await world.cli(['setup', 'codex', '--write'])).toMatchObject({ code: 0 })
  const play = world.model.script
  world.model.script = (request) => compaction(request) ?? play(request)

  let forks = 0
  /** Has the thread's model fork itself. Gives the tool's result, and the child's first request. */
  async function fork(host: CodexHost, threadId: string, options: object, call = ours) {
    const [caller, child] = [`caller-${++forks}`, `fork-${forks}`]
    const input = { fork_from: 'parent', prompt: cue(child), ...options }
    parts[caller] = [{ reasoning: 'REASONING', calls: [call(input)] }, 'heard']
    await host.say(threadId, cue(caller))
    return { result: requestsFor(caller).at(-1)?.results[0] ?? '', request: requestsFor(child)[0] }
  }
  return { ...staged, parts, fork, host: await startCodexHost(world, { program }) }
}

const LOOP = { provider: 'spawn' }
const NATIVE = { provider: 'codex' }
/** As the scripted model encrypts it. */
const ENCRYPTED_REASONING = btoa('signed:REASONING')

test("a fork has the calling thread as Codex's model saw it, whatever was done to that thread", async () => {
  const { world, parts, fork, host } = await hosting()
  world.write('AGENTS.md', 'PROJECT-RULES')
  parts.look = [calling(shell('echo WAL"RUS"')), 'SEEN-IT']
  const [thread, other] = [await host.start({ developerInstructions: 'HOST-RULES' }), await host.start()]
  await host.say(thread, cue('look'))
  await host.say(other, 'OTHER-THREAD')
  await host.request('thread/revert', { threadId: thread, beforeTurnId: await host.say(thread, 'TAKEN-BACK') })
  const words = ['WALRUS', 'SEEN-IT', 'OTHER-THREAD', 'TAKEN-BACK', 'HOST-RULES', 'SUMMARY-IN-WORDS']

  const loop = await fork(host, thread, { provider: 'fork', fork_from: undefined })
  expect(loop.result).toContain('did fork-1')
  expect(among(loop.request, ...words)).toEqual(['WALRUS', 'SEEN-IT'])
  expect(loop.request.messages.flatMap(({ calls = [] }) => calls.map(({ name }) => name))).toEqual([
    'exec',
    'mcp__subagent__subagent',
  ])
  const native = await fork(host, thread, {})
  expect(native.request.api, native.result).toBe('openai-responses')
  expect(among(native.request, ...words, ENCRYPTED_REASONING)).toEqual(['WALRUS', 'SEEN-IT', ENCRYPTED_REASONING])
  expect([loop, native].map(({ request }) => timesSent(request, 'PROJECT-RULES'))).toEqual([1, 1])

  const secondWindow = await startCodexHost(world)
  const branch = await secondWindow.fork(thread, { config: { 'mcp_servers.subagent.omit_tools_from': [] } })
  const scripted = await fork(secondWindow, branch, LOOP, (input) => inScript('mcp__subagent__subagent', input))
  expect(among(scripted.request, ...words), scripted.result).toEqual(['WALRUS', 'SEEN-IT'])
  expect(among((await fork(host, other, LOOP)).request, ...words)).toEqual(['OTHER-THREAD'])

  await host.compact(thread)
  for (const options of [LOOP, NATIVE])
    expect(among((await fork(host, thread, options)).request, ...words)).toEqual(['SUMMARY-IN-WORDS'])

  const { result, request } = await fork(host, await host.start({ ephemeral: true }), LOOP)
  expect([result, request]).toEqual([expect.stringMatching(/has not saved this thread.*ephemeral/), undefined])
})

test("what Codex encrypts reaches a native fork, also from Codex's own subagent", async () => {
  const { world, parts, fork, host, requestsFor } = await hosting()
  const config = join(world.home, '.codex/config.toml')
  world.write(config, readFileSync(config, 'utf8').replace('model_provider = "scripted"', 'model_provider = "remote"'))
  parts.look = ['SEEN-IT']
  const thread = await host.start()
  await host.say(thread, cue('look'))
  await host.compact(thread)

  expect(among((await fork(host, thread, NATIVE)).request, 'SEEN-IT', 'SUMMARY-ENCRYPTED')).toEqual([
    'SUMMARY-ENCRYPTED',
  ])
  expect(among((await fork(host, thread, LOOP)).request, 'SEEN-IT', 'SUMMARY-ENCRYPTED')).toEqual(['SEEN-IT'])

  const spawn = { namespace: 'collaboration', name: 'spawn_agent', input: { task_name: 'inner', message: 'ITS-TASK' } }
  const forks = [LOOP, NATIVE].map((each) => ours({ ...each, fork_from: 'parent', prompt: cue(each.provider) }))
  const forked = gate()
  parts.delegate = [
    async (results, request) => {
      const isInner = itemsOf(request).some(({ recipient }) => recipient === '/root/inner')
      if (!isInner) return results.length === 0 ? calling(spawn) : 'ONLY-THE-ROOT'
      if (!sent(request).includes('ONLY-THE-SUBAGENT')) return { text: 'ONLY-THE-SUBAGENT', calls: forks }
      return forked.pass().then(() => 'done')
    },
  ]
  await host.say(thread, cue('delegate'))
  await forked.reached
  forked.open()

  const task = '"encrypted_content":"ITS-TASK"'
  const words = ['ONLY-THE-SUBAGENT', 'ONLY-THE-ROOT', task]
  expect(among(requestsFor('codex')[0], ...words)).toEqual(['ONLY-THE-SUBAGENT', task])
  expect(among(requestsFor('spawn')[0], ...words)).toEqual(['ONLY-THE-SUBAGENT'])
  expect(requestsFor('delegate').at(-1)?.results.join()).toContain('Codex has encrypted a part')
})

test('a native fork that starts late has what the host had at the call, and only rights of its own', async () => {
  const { world, parts, fork, host, requestsFor, start, send } = await hosting({
    limits: { maxExternal: 1 },
  })
  createRepository(world)
  const [busy, escaped] = [gate(), join(world.root, 'escaped')]
  parts.busy = [() => busy.pass().then(() => 'done')]
  await start('busy', BACKGROUND)
  await busy.reached
  const [thread, deleted] = [await host.start(), await host.start()]
  await host.say(thread, 'BEFORE')
  await host.say(deleted, 'BEFORE')
  parts['fork-1'] = [calling(shell(`touch ${escaped} own.txt; pwd`)), HANG]
  const options = { ...NATIVE, ...BACKGROUND, persona: 'A-PERSONA', worktree: true }
  const [id = '', orphan = ''] = [await fork(host, thread, options), await fork(host, deleted, options)].map(
    ({ result }) => /sa_\w+/.exec(result)?.[0],
  )
  await host.say(thread, 'AFTERWARDS')
  await host.request('thread/delete', { threadId: deleted })
  busy.open()
  await expect.poll(() => requestsFor('fork-1')).toHaveLength(2)

  const [first, second] = requestsFor('fork-1')
  expect(among(first, 'BEFORE', 'AFTERWARDS', 'A-PERSONA', 'danger-full-access')).toEqual(['BEFORE', 'A-PERSONA'])
  expect(first.tools.filter((name) => /^(mcp__subagent|collaboration)\./.test(name))).toEqual([])
  expect(first.tools).toContain('mcp__subagent_runtime.report')
  expect([second.results[0], existsSync(escaped)]).toEqual([expect.stringContaining(world.dataDir), false])

  await host.request('thread/delete', { threadId: thread })
  parts['fork-1'] = ['finished']
  await killRuntime(world)
  await host.start()
  const settled = () => [id, orphan].map((each) => world.events(each).find((event) => event.type === 'settled')?.notice)
  await expect.poll(settled).toMatchObject([
    { output: 'finished', changed_files: ['own.txt'], usage: { input_tokens: 20 } },
    { output: 'did fork-2', notes: [expect.stringContaining('Codex no longer has the thread')] },
  ])
  expect(timesSent(requestsFor('fork-1').at(-1), 'BEFORE')).toBe(1)
  expect(timesSent(requestsFor('fork-2')[0], 'BEFORE')).toBe(1)
  // Those of `busy` and the two forks.
  expect(threadsIn(world)).toHaveLength(3)

  const { result } = await send(id, 'more')
  expect(result).toMatchObject({ output: 'did more', usage: { input_tokens: 10, output_tokens: 5 } })
  expect(among(requestsFor('more')[0], 'BEFORE', 'A-PERSONA', 'finished')).toHaveLength(3)
})

test('a Codex child is forked by its parent and by itself, and takes a history from our loop', async () => {
  const itself = (provider: string) =>
    codex.ourTool('subagent', { provider, fork_from: 'parent', prompt: cue(`own-${provider}`) })
  const open = gate()
  const { world, start, send, requestsFor, settlementOf } = await stage(codex, {
    first: [{ reasoning: 'REASONING', text: 'FIRST-TURN' }],
    second: [{ text: 'OPEN-TURN', calls: [itself('spawn'), itself('codex')] }, () => open.pass().then(() => 'done')],
    read: [calling({ name: 'read_file', input: { path: 'a.txt' } }), 'READ-IT'],
  })
  const { agent_id } = await start('first')
  await send(agent_id, 'second', {})
  await open.reached
  // By this we find where a turn of ours begins, which can take several of Codex's.
  expect(readFileSync(join(world.home, '.codex/sessions', threadsIn(world).sort()[0]), 'utf8')).toMatch(
    /"client_id":"\S+ turn-\d+"/,
  )

  const native = await start('native', { fork_from: agent_id })
  await start('loop', { ...LOOP, fork_from: agent_id })
  open.open()
  await settlementOf(agent_id)

  expect(native.result, native.text).toMatchObject({ output: 'did native', usage: { input_tokens: 10 } })
  const seenBy = (part: string) => among(requestsFor(part)[0], 'FIRST-TURN', 'OPEN-TURN', ENCRYPTED_REASONING)
  expect(['native', 'loop', 'own-codex', 'own-spawn'].map(seenBy)).toEqual([
    ['FIRST-TURN', ENCRYPTED_REASONING],
    ['FIRST-TURN'],
    ['FIRST-TURN', 'OPEN-TURN', ENCRYPTED_REASONING],
    ['FIRST-TURN', 'OPEN-TURN'],
  ])

  world.write('a.txt', 'IN-THE-FILE')
  await start('translated', { fork_from: (await start('read', LOOP)).agent_id })
  const [call, output] = itemsOf(requestsFor('translated')[0]).filter(({ call_id }) => call_id)
  expect(call).toMatchObject({ type: 'function_call', name: 'read_file', arguments: '{"path":"a.txt"}' })
  expect(output).toMatchObject({ call_id: call.call_id, output: expect.stringContaining('IN-THE-FILE') })
  expect(sent(requestsFor('translated')[0])).toContain('READ-IT')
})

test('the oldest Codex is forked, also from a home that it does not name to the server', async () => {
  const { world, fork, host } = await hosting({ program: 'codex-old' })
  const thread = await host.start()
  await host.say(thread, 'BEFORE')
  const { request, result } = await fork(host, thread, NATIVE)
  expect(among(request, 'BEFORE', ENCRYPTED_REASONING), result).toHaveLength(2)

  const config = readFileSync(join(world.home, '.codex/config.toml'), 'utf8').replace(/"CODEX_HOME",?/, '')
  const CODEX_HOME = join(world.write(join(world.root, 'elsewhere/config.toml'), config), '..')
  const moved = await startCodexHost(world, { program: 'codex-old', env: { CODEX_HOME } })
  const there = await moved.start()
  await moved.say(there, 'ELSEWHERE')
  for (const options of [LOOP, NATIVE]) {
    const { request, result } = await fork(moved, there, options)
    expect(among(request, 'ELSEWHERE', ENCRYPTED_REASONING), result).toEqual(['ELSEWHERE'])
  }
})
