import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { withWhereabouts } from '../../src/cli/whereabouts/news.ts'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { Store } from '../../src/runtime/store/store.ts'
import { copyFolder } from '../support/copy-folder.ts'
import { needs } from '../support/needs.ts'
import { WINDOWS } from '../support/system.ts'
import type { World } from '../support/world.ts'
import { calling, refusal, stage } from './stage.ts'

/** The service as a server in that folder has it. */
function serverIn(world: World, cwd: string, env = {}) {
  const context = contextSource({ env: { ...world.env, ...env }, cwd })
  const client = new RuntimeClient({ release: { version: '0', builtAt: 0 }, context, launch: async () => undefined })
  onTestFinished(() => client.close())
  const service = withWhereabouts(client.service, context)
  const ids = async () => (await service.list({ scope: 'descendants', all: true })).rows.map((row) => row.agent_id)
  return { ...service, ids }
}

async function renamable(options?: Parameters<typeof stage>[0]) {
  const s = await stage(options)
  const [old, next] = [s.world.workspace, join(s.world.root, 'renamed')]
  return Object.assign(s, { old, next, rename: () => renameSync(old, next) })
}

test('a child does not make a renamed workspace again, and its parent learns where that went', async () => {
  const s = await renamable({
    script: () => (s.rename(), calling('write_file', { path: 'src/new.txt', content: 'work' })),
  })
  const { stop_reason, diagnostic } = await s.run('write')
  expect([stop_reason, existsSync(s.old), readdirSync(s.next)]).toEqual(['error', false, []])
  expect(diagnostic).toContain(`Its workspace ${s.old} was moved`)
  if (process.platform === 'linux') expect(diagnostic).toContain(s.next)
})

test('a child whose folder is replaced does not complete, and its inbox is kept', async () => {
  needs('deletion of open folders')
  const s = await renamable()
  const cwd = join(s.old, 'part')
  mkdirSync(cwd)
  const { id, finish } = await s.hold('it', { cwd })
  await s.runtime.followup(id, 'then this')
  rmSync(cwd, { recursive: true })
  mkdirSync(cwd)
  finish('all done')
  expect(await s.settled(id)).toMatchObject({
    output: 'all done',
    parked: 1,
    diagnostic: expect.stringContaining(`Its folder ${cwd} was replaced`),
  })
  expect((await s.ask(id, 'go on')).stop_reason).toBe('completed')
})

test('a child may make its own folder anew in a call, but not leave it missing', async () => {
  needs('deletion of open folders')
  const s = await renamable()
  const cwd = join(s.old, 'part')
  mkdirSync(cwd)
  const { id, turn } = await s.hold('it', { cwd })
  const inCall = (call: string, work: () => void): void => {
    turn.record({ type: 'assistant', parts: [{ type: 'tool-call', id: call, name: 'shell', input: '{}' }] })
    rmSync(cwd, { recursive: true })
    turn.record({ type: 'assistant', parts: [{ type: 'text', text: 'meanwhile' }] })
    work()
    turn.record({ type: 'tool-result', id: call, name: 'shell', text: '' })
  }
  inCall('a', () => mkdirSync(cwd))
  expect(turn.signal.aborted).toBe(false)
  inCall('b', () => {})
  expect((await s.settled(id)).diagnostic).toMatch(/Its folder .* was (moved or )?deleted/)
})

test('agents follow a rename with their folders, spending and unread notices, and a live one is stopped', async () => {
  const s = await renamable()
  mkdirSync(join(s.old, 'part'))
  const before = serverIn(s.world, s.old)
  const { agentId } = await before.start({ callId: 'a', prompt: 'hold it', cwd: 'part' })
  const { turn } = await s.puppet.held('hold it')
  turn.record({ type: 'usage', usage: { input_tokens: 7, output_tokens: 1 } })
  s.rename()
  await expect(before.start({ callId: 'b', prompt: 'more' })).rejects.toMatchObject(refusal('UNAVAILABLE', s.next))

  const after = serverIn(s.world, s.next)
  expect(await after.ids()).toEqual([agentId])
  await after.wait({ until: 'all', adopt: true })
  expect((await after.collect({})).notices).toMatchObject([
    { agent_id: agentId, diagnostic: expect.stringContaining(s.next) },
  ])
  expect(JSON.stringify(await after.cost({ days: 1 }))).toContain('"input_tokens":7')
  await after.send({ callId: 'c', agentId, message: 'go on' })
  await after.wait({ until: 'all' })
  expect(s.puppet.launches.at(-1)).toMatchObject({
    descriptor: { cwd: join(s.next, 'part') },
    instructions: expect.stringContaining(`${s.old} is now ${s.next}`),
  })

  expect((await before.wait({ until: 'all' })).agentIds).toEqual([agentId])
  const read = before.read({ agentId, view: 'answer', offset: 0 })
  await expect(read).rejects.toMatchObject(refusal('UNAUTHORIZED', agentId, s.next))
  mkdirSync(s.old)
  expect(await serverIn(s.world, s.old).ids()).toEqual([])
})

test('a new project at the old path inherits no agent, and keeps its own', async () => {
  const s = await renamable()
  const { agent_id } = await s.run('first')
  s.rename()
  mkdirSync(s.old)
  expect(await serverIn(s.world, s.old).ids()).toEqual([])

  // Where it went cannot be seen from the old path this time.
  const far = join(s.world.home, 'far')
  renameSync(s.next, far)
  mkdirSync(s.next)
  const { agentId: own } = await serverIn(s.world, s.next).start({ callId: 'a', prompt: 'second' })
  expect(await serverIn(s.world, far).ids()).toEqual([agent_id])
  expect(await serverIn(s.world, s.next).ids()).toEqual([own])
})

test('a link that is left at the old path holds no agent back', async () => {
  const s = await renamable()
  const { agent_id } = await s.run('first')
  s.rename()
  symlinkSync(s.next, s.old)
  expect(await serverIn(s.world, s.old).ids()).toEqual([agent_id])
})

test('a copy gets no agent, and names the command once the original is gone', async () => {
  const s = await renamable()
  const { agent_id: agentId } = await s.run('first')
  copyFolder(s.old, s.next)
  const copy = serverIn(s.world, s.next)
  expect([await copy.ids(), (await copy.collect({})).notes]).toEqual([[], undefined])
  rmSync(s.old, { recursive: true })
  const command = WINDOWS ? `subagent-mcp reclaim "${s.old}"` : `subagent-mcp reclaim '${s.old}'`
  expect([await copy.ids(), (await copy.collect({})).notes]).toEqual([[], [expect.stringContaining(command)]])
  expect([await copy.ids(), (await copy.collect({})).notes]).toEqual([[], undefined])
  await expect(copy.send({ callId: 'a', agentId, message: 'hi' })).rejects.toMatchObject(
    refusal('UNAUTHORIZED', command),
  )
})

test("the extension's user gets the agents of a copy back with no command", async () => {
  const s = await renamable()
  const { agent_id: agentId } = await s.run('first')
  copyFolder(s.old, s.next)
  rmSync(s.old, { recursive: true })
  const app = serverIn(s.world, s.next, { SUBAGENT_EXTENSION: '1' })
  await expect(app.send({ callId: 'a', agentId, message: 'hi' })).rejects.toThrow(/copying it to that path.*"Folder"/)
  copyFolder(s.next, s.old)
  expect(await serverIn(s.world, s.old).ids()).toEqual([agentId])
})

test('the next runtime finishes a move that was cut off half way', async () => {
  const s = await renamable()
  const ids = [(await s.run('first')).agent_id, (await s.run('second')).agent_id]
  s.rename()
  const rekey = vi.spyOn(Store.prototype, 'rekey').mockImplementation(() => {
    throw new Error('cut off')
  })
  onTestFinished(() => rekey.mockRestore())
  expect(await serverIn(s.world, s.next).ids()).toEqual([])
  rekey.mockRestore()

  // Not in the new folder, which would ask for the move again.
  await s.restart({ workspace: s.world.home, env: { SUBAGENT_PARENT_DEPTH: '1' } })
  expect(ids.map((id) => s.logged(id, 'moved').length)).toEqual([1, 1])
  expect(await serverIn(s.world, s.next).ids()).toEqual(ids)
})
