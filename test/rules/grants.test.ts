import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { sandboxTest, startSite } from '../shell/child.ts'
import { createRepository } from '../support/repository.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { type Stage, stage } from './stage.ts'

const call = (name: string, input: object) => ({ name, input })
const ask = (access: object) => call('request_access', { reason: 'To test.', ...access })
const write = (path: string) => call('write_file', { path, content: 'x' })

/** The task is a list of responses, each a call or several. The answer is the list of their results. */
const task = (...steps: (object | object[])[]) => JSON.stringify(steps)
function script({ input, results }: ModelRequest) {
  const steps = JSON.parse(input.match(/^\[[[{\]].*/gm)?.at(-1) ?? '').map((step) => [step].flat())
  const next = steps.find((_, index) => steps.slice(0, index).flat().length === results.length)
  return next ? { calls: next } : JSON.stringify(results)
}

const asking = () => stage({ script, settings: { approvals: 'ask' } })

async function answer({ runtime }: Stage, how: 'approve' | 'deny') {
  await expect.poll(() => runtime.approvals(), { interval: 2 }).toHaveLength(1)
  const [request] = await runtime.approvals()
  await runtime[how](request.request_id)
  return request
}

const resultsOf = ({ output }: { output: string }): string[] => JSON.parse(output)
const CREATED = expect.stringMatching(/^Created/)
const REFUSED = expect.stringMatching(/^You may not write/)

it('opens a folder at once and for later turns, to that child alone', async () => {
  const s = await asking()
  const out = join(s.world.home, 'out')
  const own = call('subagent', { prompt: task(write('~/out/own')), files: ['~/out/a'] })
  const id = await s.begin(task(write('~/out/a'), [ask({ write: '~/out/' }), write('~/out/a')], own))
  expect(await answer(s, 'approve')).toMatchObject({ write: out })
  const settled = await s.settled(id)
  expect(resultsOf(settled)).toEqual([
    expect.stringContaining('request_access'),
    expect.stringContaining(`Granted: you may read and write in ${out}.`),
    CREATED,
    expect.stringContaining('You may not write'),
  ])
  expect(settled.changed_files).toEqual([join(out, 'a')])

  await s.restart()
  expect(resultsOf(await s.ask(id, task(write('~/out/b'))))).toEqual([CREATED])
  expect(resultsOf(await s.run(task(write('~/out/sibling'))))).toEqual([REFUSED])
  expect(resultsOf(await s.run(task(write('~/out/fork')), { provider: 'fork', forkFrom: id }))).toEqual([REFUSED])
})

it("takes a request in other programs' spellings", async () => {
  const s = await asking()
  const justification = 'To test.'
  const asked = [
    { path: '~/out', justification },
    { url: 'https://Example.org/docs', justification },
  ]
  await s.begin(task(...asked.map((input) => call('request_access', input))))

  expect(await answer(s, 'deny')).toMatchObject({ write: join(s.world.home, 'out'), reason: justification })
  expect(await answer(s, 'deny')).toMatchObject({ domain: 'example.org' })
})

it('ends the wait for a request whose program exits', async () => {
  const s = await asking()
  const { turn, finish } = await s.hold('work')
  const answered = turn.requestAccess!({ domain: 'example.org' }, 'docs', turn.signal)
  await expect.poll(() => s.runtime.approvals(), { interval: 2 }).toHaveLength(1)

  finish({ stopReason: 'error' })

  await expect(answered).rejects.toThrow('The turn ended before the answer came.')
  expect(await s.runtime.approvals()).toEqual([])
})

it('holds a grant to the settings of the day', async () => {
  const s = await asking()
  const id = await s.begin(task(ask({ write: '~/out' })))
  await answer(s, 'approve')
  await s.settled(id)
  const writes = async (name: string) => resultsOf(await s.ask(id, task(write(`~/out/${name}`))))

  s.setSettings({})
  expect(await writes('a')).toEqual([expect.stringMatching(/^You may not write.*writableRoots/)])
  s.setSettings({ approvals: 'ask' })
  expect(await writes('b')).toEqual([CREATED])
  s.setSettings({ approvals: 'ask', sandbox: 'read-only' })
  expect(await writes('c')).toEqual([REFUSED])
  await s.runtime.followup(id, task(ask({ write: '~/out' }), write('~/out/d'), write('e')))
  await answer(s, 'approve')
  expect(resultsOf(await s.settled(id)).slice(1)).toEqual([CREATED, REFUSED])
})

it('asks nobody about a bad or forbidden request, and lists what was denied', async () => {
  const s = await asking()
  const bad = [ask({}), ask({ write: 'a', domain: 'a.test' }), ask({ write: '~/.ssh' })]
  const id = await s.begin(task([...bad, ask({ write: '~/out' }), write('~/out/a')]))
  await answer(s, 'deny')
  const settled = await s.settled(id)
  const whys = [/either write or domain/, /either write or domain/, /credential store/, /The user denied/, /may not/]
  expect(resultsOf(settled)).toEqual(whys.map((why) => expect.stringMatching(why)))
  expect(s.logged(id, 'access-asked')).toHaveLength(1)
  const out = join(s.world.home, 'out')
  expect(settled.denied).toEqual([
    'request_access ~/.ssh',
    `${out}: denied by the user`,
    `write_file ${join(out, 'a')}`,
  ])
  expect(existsSync(out)).toBe(false)
})

it('offers and mentions request_access only where a grant could be used', async () => {
  const s = await asking()
  const offers = async (options: object) => {
    await s.run(task(), options)
    const { tools, system } = s.world.model.requests.at(-1)!
    const isOffered = tools.includes('request_access')
    expect([system.includes('request_access'), system.includes('nobody can approve')]).toEqual([isOffered, !isOffered])
    return isOffered
  }
  expect(await offers({ tools: ['edit_file'] })).toBe(true)
  expect(await offers({ tools: ['read_file', 'grep'] })).toBe(false)
  expect(await offers({ denyTools: ['request_access'] })).toBe(false)
  const { output } = await s.run(task(ask({ domain: 'a.test' })), { tools: ['edit_file'] })
  expect(output).toContain('no tool that uses the network')
  s.setSettings({ approvals: 'ask', sandbox: 'full-access' })
  expect(await offers({})).toBe(false)
  s.setSettings({})
  expect(await offers({})).toBe(false)
})

it('brings web_fetch with a granted host, for that host alone', async () => {
  const s = await asking()
  const [site, other] = [await startSite('hello'), await startSite('other')]
  const fetches = [site, other].map(({ host }) => call('web_fetch', { url: `http://${host}/` }))
  const id = await s.begin(task(ask({ domain: `http://${site.host}/page` }), fetches), { tools: ['web_fetch'] })
  expect(await answer(s, 'approve')).toMatchObject({ domain: site.host })
  const { notes } = await s.settled(id)
  expect(s.world.model.requests.map(({ tools }) => tools.includes('web_fetch'))).toEqual([false, true, true])
  expect([site.visits, other.visits, notes]).toEqual([1, 0, undefined])
})

sandboxTest("a grant holds for a child's check, and what it changed is listed beside its branch", async () => {
  const s = await asking()
  createRepository(s.world)
  const steps = task(ask({ write: '~/out' }), write('~/out/a'), write('b'))
  const id = await s.begin(steps, { worktree: true, check: 'touch ~/out/checked' })
  await answer(s, 'approve')
  expect(await s.settled(id)).toMatchObject({
    check: { passed: true },
    changed_files: [join(s.world.home, 'out/a'), 'b'],
  })
})
