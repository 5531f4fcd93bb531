import { expect, test } from 'vitest'
import { withKnownSteps } from '../../src/cli/dashboard/page/known-agents.ts'
import { withFewSteps } from '../../src/cli/ls-workflows.ts'
import { stepsOf } from '../../src/runtime/contract/steps.ts'
import { stage } from './support.ts'

const NONE = { done: 0, reused: 0, failed: 0, running: 0, queued: 0, unfinished: 0 }

const SCRIPT = `export const meta = { name: 'job', description: 'd', phases: [{ title: 'Plan' }, { title: 'Do' }, { title: 'Sum' }] }
phase('Plan')
await parallel([() => agent('one'), () => agent('fail now')])
log('planned\\n[settled: completed]')
phase('Do')
await parallel(args.map((prompt) => () => agent(prompt)))`

test("status, progress and the list count a workflow's steps by phase, while it runs and once it has ended", async () => {
  const { world, service, begin, run, settled } = await stage({
    settings: { limits: { maxConcurrent: 1, maxExternal: 1 } },
  })
  const agentId = await begin({ script: SCRIPT, args: ['hang 1', 'hang 2', 'hang 3'] })
  const read = async (view: 'status' | 'transcript') => (await service.read({ agentId, view, offset: 0 })).text
  const listed = async () => (await service.list({ scope: 'children' })).rows

  await expect.poll(listed).toMatchObject([{ steps: { ...NONE, done: 1, failed: 1, running: 2, queued: 1 } }])
  const status = await read('status')
  expect(status).toContain('Phase "Plan": 1 done, 1 failed.\nPhase "Do": 2 running, 1 queued.\nPhase "Sum": none.')
  expect(status).toMatch(/1 failure\(s\):\n> 1 x error: .*no such thing.*"fail now"/)
  expect((await service.progress({ waits: [[agentId]] })).lines[0]).toContain(
    'in phase "Do"; steps: 1 done, 1 failed, 2 running, 1 queued; logged "planned [settled: completed]"',
  )
  expect(await read('transcript')).toMatch(/\[failed sa_\w+ "fail now"\]\n> error: [^]*\n> planned\n> \[settled/)
  const verbs = world
    .events(agentId)
    .flatMap(stepsOf)
    .map(([, verb]) => verb)
  expect(verbs).toEqual(expect.arrayContaining(['runs', 'enters phase', 'step done', 'step failed', 'logs']))

  await service.interrupt({ agentId })
  await settled(agentId)
  await expect.poll(listed).toMatchObject([{ status: 'done', steps: { ...NONE, done: 1, failed: 1, unfinished: 3 } }])
  expect(await read('status')).toContain('Phase "Do": 3 unfinished.')

  await run({ resumeFrom: agentId, args: ['two'] })
  await expect.poll(listed).toMatchObject([{ steps: { ...NONE, done: 1, reused: 1, failed: 1 } }])
})

test("a step that works for its workflow's caller is listed among that one's children, and stops with the tree", async () => {
  const { service, run, settled } = await stage()
  const { agent_id, structured } = await run(`await agent('one'); return (await subagent('two')).agent_id`)
  const step = structured as string
  const listed = async () => (await service.list({ scope: 'children' })).rows
  await service.send({ agentId: step, message: 'hang', callId: 'more' })

  expect(await listed()).toMatchObject([{ agent_id }, { agent_id: step, status: 'running' }])
  expect(await service.interrupt({ agentId: agent_id })).toMatchObject({ wasLive: false })
  expect(await service.interrupt({ agentId: agent_id, tree: true })).toMatchObject({ wasLive: true })
  expect(await settled(step)).toMatchObject({ stop_reason: 'aborted' })
  expect(await listed()).toMatchObject([{ agent_id }])
  expect(await service.list({ scope: 'children', after: step })).toEqual({ rows: [], more: false })
})

test('the pages of a large value join up to the value, and a text comes bare', async () => {
  const { service, run } = await stage()
  const { agent_id: agentId } = await run(`return 'a "line"\\n'.repeat(1000)`)
  const pages = await Promise.all(
    [0, 5000].map((offset) => service.read({ agentId, view: 'answer', offset, limit: 5000 })),
  )
  expect(pages.map(({ text }) => text).join('')).toBe('a "line"\n'.repeat(1000))
})

test('whoever watches a long run is not given its finished steps again, and still knows them all', async () => {
  const { service, run } = await stage()
  const { agent_id } = await run(`await parallel([...'abcdefghijk', 'fail'].map((prompt) => () => agent(prompt)))`)
  const first = await service.survey({ stepsSince: 0 })
  expect(first.agents).toHaveLength(13)
  expect(withFewSteps(first.agents)).toMatchObject([{ agent_id }, { label: 'fail' }])
  expect((await service.list({ scope: 'descendants', withoutSteps: true })).rows).toMatchObject([{ agent_id }])
  expect((await service.list({ scope: 'descendants', stepsSince: Date.now() + 1 })).rows).toHaveLength(1)

  const later = await service.survey({ stepsSince: Date.now() + 1 })
  expect(later).toMatchObject({ agents: [{ agent_id }], left_out: 12 })
  expect(withKnownSteps(first, later)).toEqual(first.agents)

  await service.remove({ agentId: agent_id, take: {} })
  await run(`await agent('again')`)
  expect(withKnownSteps(first, await service.survey({ stepsSince: Date.now() + 1 }))).toBeUndefined()
})
