// Forks from the real Gemini CLI and opencode, with what the built `setup --hook` installed, and onto them.
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { expect, test } from 'vitest'
import { shellQuote } from '../../src/runtime/util/text.ts'
import { type BackEnd, calling, cue, HANG, stage, type Step, timesIn, wordsOf } from '../contract/back-end.ts'
import { killRuntime } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { dsh } from './dsh.ts'
import { gemini } from './gemini.ts'
import { ALL_HOSTS, isHost, setUp, toolResults } from './hosts.ts'
import { installed } from './installed.ts'
import { opencode } from './opencode.ts'

const SUMMARY = '<state_snapshot>They spoke of a SEAL.</state_snapshot>'

/** Two requests: a command that is refused, and the answer. */
const OWN_WORK = { notice: { output: 'did native', usage: { input_tokens: 20, output_tokens: 10 } } }

const providerOn = (name: string) => ({
  command: installed(`${name}/node_modules/.bin/${name}`),
  env: { GEMINI_API_KEY: 'dummy-gemini-key' },
  sandbox: 'provider-managed' as const,
})

/** Hosts and children all act out `parts`, by the last cue that they were sent. */
async function hostStage(name: 'gemini' | 'opencode', backEnd: BackEnd, parts: Record<string, Step[]>) {
  const { world, start, env } = await setUp(name, ['--hook'], { host: () => '', child: () => '' })
  const settings = JSON.parse(readFileSync(world.settingsFile, 'utf8'))
  const offer = (providers: object = { [name]: providerOn(name) }) => world.setSettings({ ...settings, providers })
  offer()
  const seen = new Map<string, ModelRequest[]>()
  world.model.script = (request) => {
    if (request.tools.length === 0) return SUMMARY
    const cueIn = (text: string) => [...text.matchAll(/Play <<([\w-]+)>>/g)].at(-1)?.[1]
    const at = request.messages.findLastIndex(({ role, text }) => role === 'user' && cueIn(text))
    const part = cueIn(request.messages[at]?.text ?? '') ?? ''
    const results = request.messages.slice(at).flatMap(({ role, text }) => (role === 'tool' ? [text] : []))
    seen.set(part, [...(seen.get(part) ?? []), request])
    const step = parts[part]?.[results.length] ?? `did ${part}`
    return typeof step === 'function' ? step(results, request) : step
  }
  const content = { role: 'model', parts: [{ text: SUMMARY }] }
  world.model.routes[':generateContent'] = () => ({ body: { candidates: [{ content, finishReason: 'STOP' }] } })
  const requestsFor = (part: string) => seen.get(part) ?? []
  /** The first request of a child, or else why the host's call in `hostPart` failed. */
  const startOf = (part: string, hostPart: string) =>
    requestsFor(part)[0] ?? expect.unreachable(toolResults(requestsFor(hostPart).at(-1)).at(-1))
  const touch = () => calling(backEnd.shell(`touch ${join(world.workspace, 'made.txt')}`))
  /** Of the first child. */
  const settlement = () =>
    world.events(basename(world.logs()[0], '.jsonl')).findLast((event) => event.type === 'settled')
  return { world, start, env, offer, requestsFor, startOf, touch, settlement }
}

const forking = (host: 'gemini' | 'opencode', part: string, options: object = { provider: 'fork' }): Step => ({
  text: `My plan is ${part.toUpperCase()}.`,
  calls: [ALL_HOSTS[host].call('subagent', { prompt: cue(part), ...options })],
})

const userTexts = ({ messages }: ModelRequest) => messages.flatMap(({ role, text }) => (role === 'user' ? text : []))

test('Gemini CLI is forked as it stands: natively, after a compaction, from its subagent, and after /clear', async () => {
  const invoke = { name: 'invoke_agent', input: { agent_name: 'generalist', prompt: `An OTTER. ${cue('inner')}` } }
  const { world, start, startOf, touch, settlement } = await hostStage('gemini', gemini, {
    first: [calling({ name: 'read_file', input: { file_path: 'notes.txt' } }), 'did first'],
    second: [forking('gemini', 'native', { fork_from: 'parent', sandbox: 'read-only' })],
    native: [() => touch()],
    more: [
      (_, request) => {
        const [agent_id] = /sa_\w+/.exec(toolResults(request).at(-1))
        return calling(ALL_HOSTS.gemini.call('send_message', { agent_id, message: cue('again'), wait: true }))
      },
      // Gemini keeps a summary only if that is shorter than this.
      { text: 'did more', usage: { input: 50_000, output: 5 } },
    ],
    third: [forking('gemini', 'compacted')],
    fourth: [calling(invoke)],
    inner: [forking('gemini', 'nested'), calling({ name: 'complete_task', input: { result: 'done' } })],
    fifth: [forking('gemini', 'cleared')],
  })
  // Gemini summarises the first 70% of a conversation.
  world.write('notes.txt', `a NARWHAL${'\nand more of the same'.repeat(1000)}`)
  const program = [installed('gemini/node_modules/.bin/gemini'), '-m', 'gemini-2.5-pro'].map(shellQuote).join(' ')
  const line = `stty cols 130 rows 45; exec ${program}`
  const { host, output } = start(['script', '--quiet', '--command', line, '/dev/null'], { TERM: 'xterm-256color' })
  async function type(text: string, isDone: (printed: string) => boolean) {
    const from = output().length
    // It loses keys while it redraws after /clear. Ctrl+U empties the line.
    const isShown = () => output().slice(from).includes(text.slice(-6))
    await expect.poll(() => isShown() || !host.stdin.write(`\x15${text}`), { interval: 500 }).toBe(true)
    // It takes a return that comes right after other keys for part of a paste.
    await expect.poll(() => isDone(output().slice(from)) || !host.stdin.write('\r'), { interval: 300 }).toBe(true)
  }
  // The window's title says when it takes a command again.
  const play = (part: string, words = '') =>
    type(words + cue(part), (printed) => new RegExp(`did ${part}.*Ready \\(`, 's').test(printed))
  await expect.poll(output).toMatch(/1 MCP server/)

  await play('first', 'A WALRUS. ')
  await play('second')
  const native = startOf('native', 'second')
  expect(native.model).toBe('gemini-2.5-pro')
  expect(userTexts(native)).toContain(`A WALRUS. ${cue('first')}`)
  expect(toolResults(native)).toEqual([expect.stringContaining('NARWHAL')])
  expect(wordsOf(native)).toMatch(/My plan is NATIVE.*You are a subagent.*You are a fork/s)
  expect(existsSync(join(world.workspace, 'made.txt'))).toBe(false)
  expect(settlement()).toMatchObject(OWN_WORK)

  await play('more')
  expect(
    wordsOf(startOf('again', 'more'))
      .match(/WALRUS|<<\w+>>/g)
      .join(),
  ).toBe('WALRUS,<<first>>,<<second>>,<<native>>,<<again>>')

  await type('/compress', (printed) => /compressed from/i.test(printed))
  await play('third')
  expect(wordsOf(startOf('compacted', 'third'))).toMatch(/SEAL.*<<third>>.*My plan is COMPACTED/s)
  expect(wordsOf(startOf('compacted', 'third'))).not.toContain('WALRUS')
  expect(JSON.stringify(startOf('compacted', 'third').body)).not.toContain('_subagent_origin')

  await play('fourth')
  expect(wordsOf(startOf('nested', 'inner'))).toContain('OTTER')
  expect(wordsOf(startOf('nested', 'inner'))).not.toContain('<<third>>')

  const chats = () => readdirSync(join(world.home, '.gemini/tmp/work/chats'))
  const earlier = chats()
  await type('/clear', () => chats().some((name) => !earlier.includes(name)))
  await play('fifth')
  expect(wordsOf(startOf('cleared', 'fifth')).match(/<<\w+>>|SEAL/g)).toEqual(['<<fifth>>', '<<cleared>>'])
})

test('opencode is forked as it stands: natively, in two windows, after an undo or a compaction, and from its subagent', async () => {
  const task = {
    name: 'task',
    input: { description: 'x', subagent_type: 'general', prompt: `An OTTER. ${cue('inner')}` },
  }
  const cut = gate()
  let isKilled = false
  const { world, start, env, offer, requestsFor, startOf, touch, settlement } = await hostStage('opencode', opencode, {
    first: [calling({ name: 'read', input: { filePath: 'notes.txt' } })],
    second: [forking('opencode', 'native', { fork_from: 'parent', sandbox: 'read-only' })],
    native: [() => (isKilled ? touch() : (void cut.pass(), HANG))],
    both: [forking('opencode', 'twin')],
    third: [calling(task)],
    inner: [forking('opencode', 'nested', { fork_from: 'parent', cwd: 'inner' })],
    nested: [calling(opencode.shell('pwd'))],
  })
  world.write('notes.txt', 'a NARWHAL')
  world.write('inner/.keep', '')
  const bin = installed('opencode/node_modules/.bin')
  const { output } = start([join(bin, 'opencode'), 'serve', '--port', '0'], { PATH: env.PATH.replace(`${bin}:`, '') })
  await expect.poll(output).toMatch(/listening on http/)
  const [url] = /http:\/\/127\.0\.0\.1:\d+/.exec(output())
  async function post(path: string, body: object = {}) {
    const headers = { 'content-type': 'application/json' }
    const response = await fetch(`${url}/session${path}`, { method: 'POST', headers, body: JSON.stringify(body) })
    expect(response.status).toBe(200)
    return response.json()
  }
  const model = { providerID: 'mock', modelID: 'other' }
  const play = ({ id }, part: string, words = '') =>
    post(`/${id}/message`, { model, parts: [{ type: 'text', text: words + cue(part) }] })
  // A fork must not take over what its source's session allows.
  const permission = [{ permission: '*', pattern: '*', action: 'allow' }]
  const [one, two] = [await post('', { permission }), await post('')]

  await play(one, 'first', 'A WALRUS. ')
  const undone = await play(one, 'undone', 'A PENGUIN. ')
  await post(`/${one.id}/revert`, { messageID: undone.info.parentID })
  const playing = play(one, 'second')
  await Promise.race([cut.reached, playing])
  const native = startOf('native', 'second')
  isKilled = true
  await killRuntime(world)
  await playing
  expect(native.model).toBe('other')
  expect(isHost(native)).toBe(false)
  expect(userTexts(native)).toContain(`A WALRUS. ${cue('first')}`)
  expect(toolResults(native)).toEqual([expect.stringContaining('NARWHAL')])
  expect(wordsOf(native)).toMatch(/My plan is NATIVE.*You are a subagent.*You are a fork/s)
  expect(wordsOf(native)).not.toContain('PENGUIN')
  expect(['WALRUS', 'My plan is', cue('native')].map((text) => timesIn(requestsFor('native').at(-1), text))).toEqual([
    1, 1, 1,
  ])
  expect(existsSync(join(world.workspace, 'made.txt'))).toBe(false)
  expect(settlement()).toMatchObject(OWN_WORK)

  await post(`/${one.id}/summarize`, model)
  // Now only the plugin tells where the program is.
  offer({})
  await Promise.all([play(one, 'both'), play(two, 'both', 'A PUFFIN. ')])
  expect(startOf('twin', 'both').model).toBe('child')
  const animals = requestsFor('twin').map((request) =>
    wordsOf(request)
      .match(/SEAL|PUFFIN/g)
      .join(),
  )
  expect(animals.toSorted()).toEqual(['PUFFIN', 'SEAL'])

  offer()
  await play(two, 'third')
  expect(wordsOf(startOf('nested', 'inner')).match(/OTTER|PUFFIN/g)).toEqual(['OTTER'])
  // opencode would keep a native fork in its source's folder.
  expect(toolResults(requestsFor('nested')[1])).toEqual([expect.stringContaining(join(world.workspace, 'inner'))])
})

test('a child on Gemini is forked with the file that it read: onto Harness, and from its sandbox onto our loop', async () => {
  const read = calling({ name: 'read_file', input: { file_path: 'notes.txt' } })
  const settings = { providers: { gemini: providerOn('gemini') } }
  const fork = calling(gemini.ourTool('subagent', { prompt: cue('own'), fork_from: 'parent' }))
  const { world, start, requestsFor } = await stage([gemini, dsh], { one: [read, fork, 'did one'] }, { settings })
  world.write('notes.txt', 'a NARWHAL')
  const { agent_id } = await start('one')
  expect(requestsFor('own')[0]?.model).toBe('scripted')
  expect(wordsOf(requestsFor('own')[0])).toContain('NARWHAL')

  const { result } = await start('two', { provider: 'dsh', fork_from: agent_id })

  expect(wordsOf(requestsFor('two')[0])).toMatch(/<<one>>.*NARWHAL.*did one.*You are a fork.*<<two>>/s)
  expect(result).toMatchObject({ output: 'did two', usage: { input_tokens: 10, output_tokens: 5 } })
})
