import { existsSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { calling, plays, puppet, refusal, stage } from './stage.ts'

const writes = plays({ write: [calling('write_file', { path: 'new.txt', content: 'x' })] })

describe('a sandbox', () => {
  test("is no wider than the user's ceiling or the parent's, and is logged at delegation", async () => {
    const s = await stage()
    await expect(s.begin('x', { sandbox: 'full-access' })).rejects.toMatchObject(
      refusal('UNAUTHORIZED', 'full-access', s.world.settingsFile),
    )
    s.expectNothingCreated()
    const parent = await s.hold('parent', { sandbox: 'read-only' })

    const wider = await parent.call('subagent', { prompt: 'x', sandbox: 'workspace-write' })
    const child = await parent.call('subagent', { prompt: 'x' })

    expect(wider.text).toMatch(/^UNAUTHORIZED: sandbox "workspace-write"/)
    expect(s.logged(child.agent_id, 'rights')).toMatchObject([{ source: 'delegation', sandbox: 'read-only' }])
  })

  test('is the default one unless a call or an agent of the settings names another, at every depth', async () => {
    const agents = { trusted: { sandbox: 'full-access' }, plain: {} } as const
    const s = await stage({ settings: { sandbox: 'full-access', defaultSandbox: 'read-only', agents } })
    s.world.write('.codex/agents/greedy.toml', 'name = "greedy"\nsandbox_mode = "danger-full-access"')
    const parent = await s.hold('parent', { sandbox: 'workspace-write' })
    const calls = [
      {},
      { agent: 'plain' },
      { agent: 'greedy' },
      { agent: 'trusted' },
      { sandbox: 'workspace-write' as const },
    ]
    const given = (parent?: string) =>
      Promise.all(calls.map(async (call) => s.logged(await s.begin('x', { ...call, parent }), 'rights')[0]?.sandbox))

    expect(await given()).toEqual(['read-only', 'read-only', 'read-only', 'full-access', 'workspace-write'])
    expect(await given(parent.id)).toEqual([
      'read-only',
      'read-only',
      'read-only',
      'workspace-write',
      'workspace-write',
    ])
  })

  test('is replayed on resume, though the ceiling has been raised', async () => {
    const s = await stage({ script: writes, settings: { sandbox: 'read-only' } })
    const { agent_id: id } = await s.run('hello')
    s.setSettings({ sandbox: 'full-access' })
    await s.restart()

    expect((await s.ask(id, 'write')).denied).toEqual([expect.stringContaining('new.txt')])
    expect(existsSync(join(s.world.workspace, 'new.txt'))).toBe(false)
  })

  test('is held to a lowered ceiling from the next turn, and for no longer than that stays', async () => {
    const first = gate()
    const s = await stage({
      script: (request) => (request.input === 'hello' ? first.pass().then(() => 'hi') : writes(request)),
    })
    const id = await s.begin('hello')
    await first.reached

    s.setSettings({ sandbox: 'read-only' })
    await s.runtime.followup(id, 'write')
    first.open()
    expect((await s.settled(id)).denied).toHaveLength(1)

    s.setSettings({})
    expect((await s.ask(id, 'write')).changed_files).toEqual(['new.txt'])
  })

  test('is held to a lowered ceiling in a one-shot that a notice wakes', async () => {
    const started = plays({
      go: [calling('subagent', { prompt: 'hold', provider: 'puppet', run_in_background: true })],
    })
    const s = await stage({
      script: (request) => (request.input === 'go' ? started(request) : writes({ ...request, input: 'write' })),
    })
    const run = await s.runtime.start({ prompt: 'go' })
    await s.until(run.id, 'idle')

    s.setSettings({ sandbox: 'read-only' })
    await s.runtime.listChildren()
    ;(await s.puppet.held('hold')).finish()

    expect((await run.result).denied).toHaveLength(1)
  })

  test('refuses at once, tells the child that it is fixed, and shows the parent what was refused', async () => {
    const s = await stage({ script: writes })

    const result = await s.run('write', { sandbox: 'read-only' })

    expect(result).toMatchObject({ stop_reason: 'completed', denied: [expect.stringContaining('new.txt')] })
    expect(s.world.model.requests[0]?.system).toMatch(/change nothing\. This scope is fixed/)
  })
})

test("a child's folder exists, lies in the allowed ones, and lets it write no further than its parent", async () => {
  const s = await stage()
  const { home, workspace, settingsFile } = s.world
  for (const folder of ['a', 'b']) s.world.write(`${folder}/file`, '')
  symlinkSync(home, join(workspace, 'link'))

  for (const cwd of ['missing', 'a/file', 'a\0'])
    await expect(s.begin('x', { cwd })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'cwd'))
  for (const cwd of ['..', home, 'link'])
    await expect(s.begin('x', { cwd })).rejects.toMatchObject(refusal('UNAUTHORIZED', 'allowedRoots', settingsFile))
  s.expectNothingCreated()

  const parent = await s.hold('parent', { cwd: 'a' })
  expect((await parent.call('subagent', { prompt: 'x', cwd: '../b' })).text).toMatch(/^UNAUTHORIZED/)
  expect((await parent.call('subagent', { prompt: 'x', cwd: '../b', sandbox: 'read-only' })).isError).toBe(false)
  s.setSettings({ allowedRoots: [home] })
  expect((await s.hold('outside', { cwd: 'link' })).launch.descriptor.cwd).toBe(home)
})

test('a child whose folder the user has taken back gets no follow-up until it is allowed again', async () => {
  const s = await stage({ script: () => 'ok' })
  const allowed = { allowedRoots: [s.world.home] }
  s.setSettings(allowed)
  const { agent_id: id } = await s.run('x', { cwd: s.world.home })

  s.setSettings({})
  await expect(s.runtime.followup(id, 'y')).rejects.toMatchObject(refusal('UNAUTHORIZED', 'allowedRoots'))
  expect(s.logged(id, 'message')).toHaveLength(1)

  s.setSettings(allowed)
  expect(await s.ask(id, 'y')).toMatchObject({ stop_reason: 'completed' })
})

describe('a tool filter', () => {
  test('hides tools and blocks their calls, also after a restart', async () => {
    const s = await stage({ script: writes })
    const { agent_id: id } = await s.run('hello', { denyTools: ['write_file', 'subagent'] })
    await s.restart()

    const { denied } = await s.ask(id, 'write')

    expect(denied).toEqual([expect.stringContaining('write_file')])
    expect(existsSync(join(s.world.workspace, 'new.txt'))).toBe(false)
    for (const { tools } of s.world.model.requests) {
      expect(['read_file', 'write_file', 'subagent'].filter((name) => tools.includes(name))).toEqual(['read_file'])
    }
  })

  test('may be empty, and never takes report away', async () => {
    const s = await stage({ script: () => 'ok' })
    await s.run('x', { tools: [], denyTools: ['report'] })
    expect(s.world.model.requests[0]?.tools).toEqual(['report'])
  })

  test('with an unknown name is refused before anything exists', async () => {
    const s = await stage({ script: () => 'ok' })
    for (const filter of [{ tools: ['grep', 'Peruse'] }, { denyTools: ['Peruse'] }]) {
      await expect(s.begin('x', filter)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', '"Peruse"', 'read_file'))
    }
    s.expectNothingCreated()
  })

  test('bounds the descendants, who cannot escape to a provider without filters', async () => {
    const attempts = [{ tools: ['write_file'] }, { provider: 'bare' }, { deny_tools: ['glob'] }]
    const s = await stage({
      script: plays({ go: attempts.map((more) => calling('subagent', { prompt: 'leaf', ...more })) }),
    })
    s.runtime.registerProvider({ ...puppet('bare').provider, capabilities: {} })

    const { output } = await s.run('go', { tools: ['subagent', 'grep', 'glob'] })

    expect(output).toMatch(/^UNAUTHORIZED: .*write_file.*\nUNSUPPORTED_CAPABILITY: .*"bare".*inherited/)
    expect(s.world.model.requests.filter(({ task }) => task === 'leaf')).toMatchObject([
      { tools: ['subagent', 'report', 'grep'] },
    ])
  })
})

test('a persona applies to that child alone, and survives a restart', async () => {
  const s = await stage({ script: plays({ go: [calling('subagent', { prompt: 'leaf' })] }) })
  const { agent_id: id } = await s.run('go', { persona: 'You are a pirate.' })
  await s.run('sibling')
  await s.restart()
  await s.ask(id, 'again')

  const pirates = s.world.model.requests.filter(({ system }) => system.includes('You are a pirate.'))
  expect(pirates.map(({ input }) => input)).toEqual(['go', 'go', 'again'])
  expect(s.world.model.requests).toHaveLength(5)
})

describe('authority', () => {
  /** a → b → c, and a's sibling. */
  async function family() {
    const s = await stage()
    const [a, sibling] = [await s.hold('a'), await s.hold('sibling')]
    const b = await s.hold('b', { parent: a.id })
    const c = await s.hold('c', { parent: b.id })
    return { s, a, b, c, sibling }
  }

  test('to send belongs to the direct parent alone', async () => {
    const { s, a, b, c, sibling } = await family()

    for (const [from, to] of [
      [a, c],
      [sibling, a],
      [sibling, b],
      [c, b],
      [b, b],
    ] as const) {
      expect((await from.call('send_message', { agent_id: to.id, message: 'x' })).text).toMatch(/^UNAUTHORIZED/)
    }
    await expect(s.runtime.followup(b.id, 'x')).rejects.toMatchObject(refusal('UNAUTHORIZED', a.id))
    await b.call('send_message', { agent_id: c.id, message: 'yours' })

    expect([a, b, c].map(({ id }) => s.logged(id, 'message').length)).toEqual([1, 1, 2])
  })

  test('to wait, read and interrupt belongs to every ancestor, and to no self, sibling or descendant', async () => {
    const { s, a, b, c, sibling } = await family()
    const calls = (id: string) =>
      [
        ['wait_agent', { agent_ids: [id], timeout_seconds: 0 }],
        ['read_agent', { agent_id: id, view: 'transcript' }],
        ['interrupt_agent', { agent_id: id }],
      ] as const

    for (const [from, to] of [
      [b, b],
      [sibling, a],
      [sibling, c],
      [c, a],
    ] as const) {
      for (const [tool, input] of calls(to.id)) expect((await from.call(tool, input)).text).toMatch(/^UNAUTHORIZED/)
    }
    expect([a, b, c].some(({ turn }) => turn.signal.aborted)).toBe(false)
    for (const [tool, input] of calls(c.id)) expect((await a.call(tool, input)).isError).toBeFalsy()
    await s.runtime.interrupt(b.id)
    expect([a, b, c].map(({ turn }) => turn.signal.aborted)).toEqual([false, true, true])
  })

  test('ends at the workspace, and a stranger rebuilds nothing', async () => {
    const s = await stage()
    const { agent_id: id } = await s.run('mine')
    await s.restart({ workspace: s.world.home })

    for (const call of [() => s.runtime.followup(id, 'x'), () => s.runtime.interrupt(id), () => s.runtime.wait([id])]) {
      await expect(call()).rejects.toMatchObject(refusal('UNAUTHORIZED', 'another workspace'))
    }
    expect(await s.runtime.listChildren()).toEqual([])
    expect(s.puppet.launches).toHaveLength(1)
  })

  test('is checked again at admission, so a parent that settles meanwhile sends nothing', async () => {
    const s = await stage()
    const parent = await s.hold('parent')
    const child = (await parent.call('subagent', { prompt: 'x' })).agent_id
    const verifying = gate()
    s.puppet.provider.driver.verify = () => verifying.pass()
    const sending = s.runtime.followup(child, 'late', { parent: parent.id })
    await verifying.reached

    parent.finish()
    await s.settled(parent.id)
    verifying.open()

    await expect(sending).rejects.toMatchObject(refusal('UNAUTHORIZED', 'settled'))
    expect(s.logged(child, 'message')).toHaveLength(1)
  })

  test("ends with the activation: its tools cannot act on the next one's children", async () => {
    const s = await stage()
    const old = await s.hold('old')
    old.finish()
    await s.settled(old.id)
    await s.runtime.followup(old.id, 'hold new')
    const child = await s.hold('child', { parent: old.id })

    expect((await old.call('interrupt_agent', { agent_id: child.id })).text).toMatch(/^UNAUTHORIZED/)
    expect((await old.call('subagent', { prompt: 'x' })).text).toMatch(/^UNAUTHORIZED/)
    expect(child.turn.signal.aborted).toBe(false)
  })
})
