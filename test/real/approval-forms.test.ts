import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { Client, type ElicitResult } from '@modelcontextprotocol/client'
import { expect, test } from 'vitest'
import { killRuntime } from '../durability/support.ts'
import { calling } from '../rules/stage.ts'
import { addressOf, connectNew, NEW, newClient, OLD } from '../server/clients.ts'
import { createRepository } from '../support/repository.ts'
import type { Script } from '../support/scripted-model.ts'
import { createWorld, type World } from '../support/world.ts'

/** The built server and runtime, under a host that allows each form once `beforeAnswer` has run. */
async function allowing(revision: string, script: Script, beforeAnswer: (world: World) => unknown = () => {}) {
  const world = await createWorld({ script, settings: { approvals: 'ask' } })
  const options = { capabilities: { elicitation: {} } }
  const client = revision === NEW ? newClient('test', options) : new Client({ name: 'test', version: '1' }, options)
  const shown: string[] = []
  client.setRequestHandler('elicitation/create', async ({ params }): Promise<ElicitResult> => {
    shown.push(params.message)
    await beforeAnswer(world)
    return { action: 'accept', content: { answer: 'Allow' } }
  })
  return { world, shown, connect: async () => connectNew(await addressOf(world, 'stdio'), client) }
}

test.each([OLD, NEW])('a form of revision %s outlives a kill of the runtime, and is shown once', async (revision) => {
  const script: Script = ({ task, results }) =>
    [
      calling('request_access', { write: task, reason: 'notes' }),
      calling('write_file', { path: join(task, 'note.txt'), content: 'x' }),
    ][results.length] ?? 'done'
  const { world, shown, connect } = await allowing(revision, script, killRuntime)
  const folder = join(world.root, 'notes')

  const { result } = await (await connect()).call('subagent', { prompt: folder })

  expect(result).toMatchObject({ stop_reason: 'completed', output: 'done' })
  expect([shown.length, world.logs().length, existsSync(join(folder, 'note.txt'))]).toEqual([1, 1, true])
})

test('land_agent that is repeated with an answer lands once', async () => {
  const script: Script = ({ input, results }) => {
    const steps = [calling('write_file', { path: 'both.txt', content: input === 'write' ? 'theirs' : 'merged' })]
    if (input !== 'write') steps.unshift(calling('request_access', { domain: 'example.org', reason: 'docs' }))
    return steps[results.length] ?? 'done'
  }
  const { world, shown, connect } = await allowing(NEW, script)
  const git = createRepository(world)
  const host = await connect()
  const { agent_id } = await host.call('subagent', { prompt: 'write', worktree: true })
  world.write('both.txt', 'ours')
  git('add', 'both.txt')
  git('commit', '-m', 'ours')

  const { structured } = await host.call('land_agent', { agent_id, resolve: true })

  expect(structured).toMatchObject({ landed: true })
  expect([shown.length, git('show', 'HEAD:both.txt')]).toEqual([1, 'merged'])
})
