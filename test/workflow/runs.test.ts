import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { renderNotice } from '../../src/runtime/contract/notice-text.ts'
import { boot } from '../durability/support.ts'
import { calling, refusal } from '../rules/stage.ts'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { createRepository, writing } from '../support/repository.ts'
import { createWorld } from '../support/world.ts'
import { echo, stage, workflowsOf } from './support.ts'

test("only a script's value reaches its caller, with its steps' usage, and how many failed and why", async () => {
  const { world, run, list, hear } = await stage()
  for (const name of ['a', 'b', 'fail']) world.write(`${name}.txt`, '')

  const result = await run({
    script: `const notes = await pipeline(await glob(args.pattern), (file) => agent(file))
      await parallel([() => agent('x', { provider: 'none' }), () => { throw new Error('slipped') }])
      return { notes, all: await agent(notes.join()) }`,
    args: { pattern: '*.txt' },
  })

  expect(result).toMatchObject({
    stop_reason: 'completed',
    structured: { notes: ['re: a.txt', 're: b.txt', null], all: 're: re: a.txt,re: b.txt,' },
    usage: { input_tokens: 30, output_tokens: 15 },
    workflow: { ran: 5, reused: 0, failed: 3 },
  })
  for (const told of [/no such thing.*"fail.txt"/, /no provider "none"/, /slipped/, /3 failed/])
    expect(renderNotice(result)).toMatch(told)
  expect(await hear()).toEqual([])
  expect(await list()).toMatchObject([{ depth: 1 }, ...Array(4).fill({ depth: 2, parent_id: result.agent_id })])
})

test("what its steps were refused or warned of is in a workflow's settlement, once", async () => {
  const { run } = await stage({
    script: ({ results }) => (results.length === 0 ? calling('write_file', { path: '.git/config', content: '' }) : ''),
  })

  const { notes, denied } = await run(`await parallel([1, 2].map((n) => () => agent('write ' + n)))`)

  expect(denied).toEqual([expect.stringContaining('config')])
  expect(notes).toEqual([expect.stringMatching(/^Of a step: .*empty response/)])
})

test('a run that another host resumes makes only the calls that are new, changed or failed', async () => {
  const { run, asked, anotherHost } = await stage()
  const script =
    'return parallel(args.map((prompt, index) => () => agent(prompt, { label: args.length + " " + index })))'
  const first = await run({ script, args: ['same', 'same', 'before', 'fail', 'moved'] })
  asked()

  const args = ['moved', 'same', 'same', 'same', 'after', 'fail']
  const second = await (await anotherHost()).run({ resumeFrom: first.agent_id, args })

  expect(asked().sort()).toEqual(['after', 'fail', 'same'])
  expect(second).toMatchObject({
    agent_id: first.agent_id,
    structured: [...args.slice(0, -1).map((prompt) => `re: ${prompt}`), null],
    workflow: { ran: 3, reused: 3, failed: 1 },
  })
  await run({ resumeFrom: first.agent_id })
  expect(asked()).toEqual(['fail'])
})

test('a resumed run reads the files anew, and makes again what followed a changed follow-up', async () => {
  const { world, run, asked } = await stage()
  const script = `const child = await subagent('one')
    await send_message(child, args)
    return [(await send_message(child, 'three')).output, await glob('*')]`
  const { agent_id: resumeFrom } = await run({ script, args: 'two' })
  asked()
  world.write('new.txt', '')

  expect((await run({ resumeFrom, args: 'edited' })).structured).toEqual(['re: three', ['new.txt']])
  expect(asked()).toEqual(['edited', 'three'])
})

test('a failure that the script has mended is neither counted nor tried again', async () => {
  const { run, asked } = await stage()
  const first = await run(`return (await send_message(await subagent('fail'), 'mend')).output`)
  asked()

  const second = await run({ resumeFrom: first.agent_id })

  expect([first.workflow?.failed, second.structured, asked()]).toEqual([0, 're: mend', []])
})

test('a call that worked at its second try is not made a third time', async () => {
  let tries = 0
  const { run, asked } = await stage({ script: () => (tries++ === 0 ? { status: 400, error: 'not yet' } : 'worked') })
  const first = await run(`return (await agent('flaky')) ?? agent('flaky')`)
  asked()

  expect([(await run({ resumeFrom: first.agent_id })).structured, asked()]).toEqual(['worked', []])
})

test('a throw stops the steps that still run, and what had finished is reused', async () => {
  const { world, run, asked, list } = await stage()
  const hanging = gate()
  world.model.script = async (request) => {
    if (request.input === 'hang') hanging.open()
    else await hanging.pass()
    return echo(request)
  }
  const failed = await run(`agent('hang')\nawait agent('kept')\nthrow new Error('slipped')`)

  expect(failed).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringContaining('slipped') })
  expect(failed.notes?.join()).toContain('resume_from')
  expect(await list()).toEqual(
    expect.arrayContaining([expect.objectContaining({ label: 'hang', stop_reason: 'aborted' })]),
  )
  asked()
  expect((await run({ resumeFrom: failed.agent_id, script: `return agent('kept')` })).structured).toBe('re: kept')
  expect(asked()).toEqual([])
})

test('an interrupt stops a workflow with its steps, and starts none that was queued', async () => {
  const { world, begin, settled, service, list } = await stage({
    settings: { limits: { maxConcurrent: 1, maxExternal: 1 } },
  })
  const id = await begin(`await parallel([1, 2, 3, 4].map((n) => () => agent('hang ' + n)))`)
  await expect.poll(async () => [world.model.requests.length, (await list()).length]).toEqual([1, 3])
  await expect(begin({ resumeFrom: id })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'still running'))
  await expect(service.send({ callId: 'm', agentId: id, message: 'x' })).rejects.toMatchObject(
    refusal('NOT_RESUMABLE', 'resume_from'),
  )

  await service.interrupt({ agentId: id })

  expect((await settled(id)).stop_reason).toBe('aborted')
  expect(await list()).toMatchObject(Array(3).fill({ stop_reason: 'aborted' }))
})

test('past maxWorkflowAgents a run ends as limit, and the next goes on from there, whatever maxAgentsPerTree is', async () => {
  const { run, asked } = await stage({ settings: { limits: { maxWorkflowAgents: 3, maxAgentsPerTree: 1 } } })
  const first = await run(`return parallel([1, 2, 3, 4, 5].map((n) => () => agent('n' + n)))`)

  expect(first).toMatchObject({ stop_reason: 'limit', diagnostic: expect.stringContaining('maxWorkflowAgents (3)') })
  expect(asked().sort()).toEqual(['n1', 'n2', 'n3'])
  expect((await run({ resumeFrom: first.agent_id })).structured).toHaveLength(5)
  expect(asked().sort()).toEqual(['n4', 'n5'])
})

test("a loop ends at its tree's tokens, and at a bound on calls where it spends none", async () => {
  const { run } = await stage({ settings: { limits: { maxTokensPerTree: 20, maxWorkflowAgents: 1 } } })

  const spending = await run(`const child = await subagent('x'); for (;;) await send_message(child, 'more')`)
  const refused = await run(`for (;;) await land_agent('sa_none').catch(() => {})`)

  expect(spending).toMatchObject({ stop_reason: 'limit', diagnostic: expect.stringContaining('maxTokensPerTree') })
  expect(refused).toMatchObject({ stop_reason: 'limit', diagnostic: expect.stringContaining('over 100 calls') })
})

test('a script that cannot run is refused before anything exists', async () => {
  const { world, begin } = await stage({ settings: { limits: { maxDepth: 2 } } })

  await expect(begin('\n\nconst = 1')).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'line 3'))
  await expect(begin(`//${'x'.repeat(512 * 1024)}`)).rejects.toMatchObject(refusal('LIMIT_EXCEEDED', '512 KB'))
  await expect(begin({})).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'script'))
  await expect(begin({ script: '1', name: 'x' })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'not both'))
  expect(world.logs()).toEqual([])

  const shallow = await stage({ settings: { limits: { maxDepth: 1 } } })
  await expect(shallow.begin('return 1')).rejects.toMatchObject(refusal('DEPTH_EXCEEDED', 'depth 2'))
})

test("a child's script has no right that the child lacks", async () => {
  needs('an OS sandbox')
  const tries = `const attempts = [
      () => agent('x', { sandbox: 'workspace-write' }),
      () => agent('x', { check: 'true' }),
      () => agent('x', { files: ['secret.txt'] }),
      () => glob('*'),
      async () => send_message(await subagent('x'), 'more'),
      async () => land_agent(await subagent('y')),
    ]
    return parallel(attempts.map((attempt) => async () => { try { await attempt() } catch (error) { return error.message.split(':')[0] } }))`
  const { world, service, settled } = await stage({
    script: ({ task, results }) => (task === 'try' ? (results[0] ?? calling('workflow', { script: tries })) : 'ok'),
  })
  world.write('secret.txt', '')
  const start = async (prompt: string, tools: string[]) =>
    settled((await service.start({ callId: prompt, prompt, tools, sandbox: 'read-only' })).agentId)
  const offered = (task: string) => world.model.requests.find((request) => request.task === task)?.tools

  const { output } = await start('try', ['subagent', 'workflow'])
  await start('without', ['workflow', 'grep'])

  expect(output).toContain(JSON.stringify(Array(6).fill('UNAUTHORIZED')))
  expect(offered('x')).toEqual(['subagent', 'workflow'])
  expect(offered('without')).not.toContain('workflow')
})

test("a saved script gets no more than the default sandbox, and no script attaches the user's other files", async () => {
  const { world, run } = await stage({ settings: { sandbox: 'full-access', defaultSandbox: 'read-only' } })
  const script = `return agent('x', { sandbox: 'full-access' })`
  world.write('.claude/workflows/wide.js', script)
  const outside = world.write(join(world.root, 'elsewhere/note.txt'), 'private')

  expect((await run(script)).structured).toBe('re: x')
  expect((await run({ name: 'wide' })).diagnostic).toContain('A saved script gets no more')
  expect((await run(`return workflow('wide')`)).diagnostic).toContain('A saved script gets no more')
  const narrow = await stage()
  expect((await narrow.run(`return agent('x', { files: [${JSON.stringify(outside)}] })`)).diagnostic).toContain(
    'cannot be attached',
  )
})

test('once a workflow has ended, its caller continues and lands its steps, and hears of them itself', async () => {
  const { world, begin, run, settled, service, send, hear, list } = await stage({ script: writing })
  createRepository(world)
  const first = await run(`return (await subagent('write b.txt new', { worktree: true })).agent_id`)
  const agentId = first.structured as string
  expect(first.notes?.join()).toContain(`branches of ${agentId}`)

  const held = gate()
  world.model.script = (request) => (request.input === 'held' ? held.pass().then(() => 'ok') : writing(request))
  await begin({ resumeFrom: first.agent_id, script: `await agent('held')` })
  await expect(send(agentId, 'x')).rejects.toMatchObject(refusal('UNAUTHORIZED', 'still running'))
  held.open()
  await settled(first.agent_id)

  await send(agentId, 'write c.txt more')
  expect(await hear()).toMatchObject([{ agent_id: agentId, output: 'Wrote c.txt.' }])
  const back = await run({
    resumeFrom: first.agent_id,
    script: `return (await send_message(args, 'hello')).output`,
    args: agentId,
  })
  await service.land({ callId: 'land', agentId })

  expect(back.structured).toBe('ok')
  expect(await hear()).toMatchObject([{ agent_id: agentId, landing: { landed: true } }])
  expect(['b.txt', 'c.txt'].filter((name) => existsSync(join(world.workspace, name)))).toHaveLength(2)
  expect((await list())[1]).toMatchObject({ agent_id: agentId, parent_id: first.agent_id })
  const landing = await run({ resumeFrom: first.agent_id, script: 'return land_agent(args)' })
  expect(landing).toMatchObject({ structured: { landed: true }, workflow: { failed: 0 } })
})

test('a workflow is removed only by force while its caller has a step at work', async () => {
  const { world, run, send, service } = await stage()
  const { agent_id: agentId, structured: step } = await run(`return (await subagent('x')).agent_id`)
  await send(step as string, 'hang')

  await expect(service.remove({ agentId, take: {} })).rejects.toMatchObject(
    refusal('UNAUTHORIZED', `${step as string} is running`),
  )
  await service.remove({ agentId, take: { running: true, unread: true } })

  expect(world.logs()).toEqual([])
})

test('a resumed run has the sandbox that its caller has now', async () => {
  const world = await createWorld({ script: echo })
  const { connect } = await boot(world)
  const runIn = async (sandbox: string) =>
    workflowsOf((await connect(sandbox, { SUBAGENT_SANDBOX: sandbox })).service).run
  const first = await (await runIn('read-only'))(`return agent('x', { sandbox: 'workspace-write' })`)

  const second = await (await runIn('workspace-write'))({ resumeFrom: first.agent_id })

  expect([first.diagnostic, second.structured]).toEqual([expect.stringContaining('can raise'), 're: x'])
})

test('two workflows that are resumed under one call id share no step', async () => {
  const { run, service, settled } = await stage()
  for (const { agent_id: resumeFrom } of [await run('return 1'), await run('return 2')]) {
    await service.workflow({ callId: 'again', resumeFrom, script: `return agent('x')` })
    expect((await settled(resumeFrom)).structured).toBe('re: x')
  }
})

test('a run that was stopped before it began is not run beside the next', async () => {
  const { begin, run, service, settled } = await stage()
  const agentId = await begin('return 1')
  await service.interrupt({ agentId })
  await settled(agentId)

  const second = await run({ resumeFrom: agentId, script: 'return 2' })

  expect([second.structured, second.earlier_turns]).toEqual([2, undefined])
})
