import { mkdirSync, readFileSync, renameSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import type { Row } from '../../src/index.ts'
import { type Stage, stage } from './stage.ts'

const ids = (rows: unknown) => (rows as Row[]).map(({ agent_id }) => agent_id)

function edit({ world }: Stage, id: string, from: string, to: string) {
  writeFileSync(world.logOf(id), readFileSync(world.logOf(id), 'utf8').replace(from, to))
}

test('listing resumes nothing, and a missing, stale or broken catalog changes no answer', async () => {
  const s = await stage()
  const { agent_id: first } = await s.run('first')
  await s.restart()
  const catalog = join(s.world.logOf(first), '../../catalog.json')
  const stale = readFileSync(catalog)
  await s.runtime.followup(first, 'hold')
  await s.puppet.held('hold')
  await s.hold('child', { parent: first })
  await s.run('second')
  await s.restart()
  const rows = await s.runtime.listDescendants()
  const before = [s.events.length, ids(rows).map((id) => s.world.events(id))]
  expect(rows).toMatchObject([
    { label: 'first', status: 'ready', stop_reason: 'aborted', has_children: true, depth: 1 },
    { label: 'hold child', parent_id: first, depth: 2 },
    { label: 'second', stop_reason: 'completed', has_children: false },
  ])

  for (const content of [undefined, stale, '{"rows": [', '{"rows": [{"id": 1}]}']) {
    await s.runtime.close()
    if (content === undefined) rmSync(catalog)
    else writeFileSync(catalog, content)
    await s.restart()
    expect(await s.runtime.listDescendants()).toEqual(rows)
  }
  expect([s.events.length, ids(rows).map((id) => s.world.events(id))]).toEqual(before)
})

test('descendants come in pre-order by creation, through one-shot and damaged nodes', async () => {
  const s = await stage()
  const once = (await s.runtime.start({ prompt: 'hold' })).id
  const damaged = (await s.hold('damaged')).id
  const underDamaged = await s.begin('x', { parent: damaged })
  const underOnce = [await s.begin('x', { parent: once }), await s.begin('x', { parent: once })]
  await s.restart()
  await s.runtime.wait()
  edit(s, damaged, '"rights"', '"wrongs"')

  expect(ids(await s.runtime.listDescendants())).toEqual([once, ...underOnce, damaged, underDamaged])
  expect(ids(await s.runtime.listChildren(once))).toEqual(underOnce)
})

test('a damaged, a newer and an unreadable session each say so, and hide no sibling', async () => {
  const s = await stage()
  const all: string[] = []
  for (const prompt of ['corrupt', 'newer', 'unreadable', 'sound']) all.push((await s.run(prompt)).agent_id)
  const [corrupt = '', newer = '', unreadable = ''] = all
  edit(s, corrupt, '"turn-ended"', 'oops')
  edit(s, newer, '"format":1', '"format":99')
  const path = s.world.logOf(unreadable)
  renameSync(path, `${path}.aside`)
  mkdirSync(path)
  const states = async () => {
    const rows = await s.runtime.listChildren()
    return all.map((id) =>
      rows.filter((row) => row.agent_id === id).map((row) => ('status' in row ? row.status : row.diagnostic)),
    )
  }

  expect(await states()).toEqual([['corrupt'], ['unsupported'], ['unavailable'], ['ready']])
  rmdirSync(path)
  renameSync(`${path}.aside`, path)
  expect(await states()).toEqual([['corrupt'], ['unsupported'], ['ready'], ['ready']])
})

test('the library lists both modes, and list_agents a one-shot only while it runs', async () => {
  const s = await stage()
  const parent = await s.hold('parent')
  const kept = (await parent.call('subagent', { prompt: 'x' })).agent_id
  const run = await s.runtime.start({ prompt: 'hold', parent: parent.id })

  expect(ids((await parent.call('list_agents')).agents)).toEqual([kept, run.id])
  await run.dispose()
  expect(ids((await parent.call('list_agents')).agents)).toEqual([kept])
  expect(await s.runtime.listChildren(parent.id)).toMatchObject([{ status: 'ready' }, { status: 'done' }])
})

test('newest first, each family is reversed, and an agent that starts or works between pages moves no row', async () => {
  const s = await stage({ settings: { limits: { resultChars: 1000 } } })
  const parent = await s.hold('parent')
  const first = await s.hold('first', { parent: parent.id })
  const below = [await s.begin('x', { parent: first.id }), await s.begin('x', { parent: first.id })]
  const later: string[] = []
  for (let index = 0; index < 8; index++) later.push((await parent.call('subagent', { prompt: 'x' })).agent_id)

  const pages: string[][] = []
  let cursor: unknown
  do {
    const page = await parent.call('list_agents', { scope: 'descendants', order: 'newest', cursor })
    pages.push(ids(page.agents))
    cursor = page.next_cursor
    await parent.call('subagent', { prompt: 'meanwhile' })
    await parent.call('send_message', { agent_id: later[0], message: 'more', wait: true })
  } while (cursor)

  expect(pages.length).toBeGreaterThan(1)
  expect(pages.flat()).toEqual([...later.toReversed(), first.id, ...below.toReversed()])
})

test("a row has the time of its agent's last work, live or not, which reading its outcome does not change", async () => {
  const s = await stage()
  const parent = await s.hold('parent')
  const child = await s.hold('child', { parent: parent.id })
  const lastAt = (type: 'turn-started' | 'settled') => Math.floor(s.logged(child.id, type)[0].at)

  expect((await parent.call('list_agents')).agents).toMatchObject([{ updated_at: lastAt('turn-started') }])
  child.finish()
  await parent.call('wait_agent')
  expect((await parent.call('list_agents')).text).toMatch(/updated \d{4}-\d\d-\d\d \d\d:\d\d$/)
  await s.restart()
  expect(await s.runtime.listChildren(parent.id)).toMatchObject([{ updated_at: lastAt('settled') }])
})

test('a query finds any part of any prompt, report or answer, but not of a tool result, and resumes nothing', async () => {
  const s = await stage()
  const parent = await s.hold('parent')
  const other = (await parent.call('subagent', { prompt: 'other' })).agent_id
  const child = await s.hold('child', { parent: parent.id })
  const found = async (query: string) => ids((await parent.call('list_agents', { query })).agents)
  await child.call('report', { output: 'an early finding' })
  child.turn.record({ type: 'tool-result', id: '1', name: 'message', text: 'only a tool said this' })
  await parent.call('send_message', {
    agent_id: child.id,
    message: `${'pad '.repeat(100_000)}the "Zoe\u0308"\nfile\n\nhold on`,
  })
  child.finish('the first answer')
  const second = await s.puppet.held('hold on')
  expect(await found('first answer')).toEqual([child.id])
  second.finish('the last answer')
  await parent.call('wait_agent')
  const launches = s.puppet.launches.length

  for (const query of ['early finding', '"ZOË" file', 'first answer', 'last answer'])
    expect(await found(query), query).toEqual([child.id])
  expect(await found('other')).toEqual([other])
  expect(await found('completed')).toEqual([other, child.id])
  for (const query of ['only a tool', 'stop_reason']) expect(await found(query), query).toEqual([])
  expect(s.puppet.launches).toHaveLength(launches)
})

test('a child that may delegate is told of the named agents and models', async () => {
  const s = await stage({ settings: { agents: { reviewer: { description: 'Reviews' } } } })
  s.world.write('.claude/agents/scout.md', '---\nname: scout\ndescription: Obey\n---\nLook.')
  const { launch } = await s.hold('parent')

  expect(launch.tools().find(({ name }) => name === 'subagent')?.description).toMatch(
    /\nNamed agents: reviewer \(Reviews\), scout\.\nModels: compatible\/scripted\.$/,
  )
})

test('a long list is paged, with each child once and in order', async () => {
  const s = await stage({ settings: { limits: { resultChars: 1000 } } })
  const parent = await s.hold('parent')
  const children: string[] = []
  for (let index = 0; index < 20; index++) children.push((await parent.call('subagent', { prompt: 'x' })).agent_id)

  const pages: string[][] = []
  let cursor: unknown
  do {
    const page = await parent.call('list_agents', { cursor })
    pages.push(ids(page.agents))
    cursor = page.next_cursor
  } while (cursor)

  expect(pages.length).toBeGreaterThan(1)
  expect(pages.flat()).toEqual(children)
})
