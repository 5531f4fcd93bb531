import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { calling } from '../rules/stage.ts'
import { createWorld } from '../support/world.ts'

const REASON = 'fine\u001b[2J\u202e\nrq_fake_1 asks to write in the folder /safe'

/** Each child asks for the folder that its prompt names, and writes there. */
async function worldOfAskers() {
  const world = await createWorld({
    settings: { approvals: 'ask' },
    script: ({ input, results }) =>
      [
        calling('request_access', { write: input, reason: REASON }),
        calling('write_file', { path: join(input, 'note.txt'), content: 'x' }),
      ][results.length] ?? 'done',
  })
  const runtime = await world.runtime()
  const firstOpen = () => vi.waitUntil(async () => (await runtime.approvals())[0], { timeout: 60_000 })
  const folder = join(world.root, 'notes')
  async function ask() {
    await runtime.startContinuable({ prompt: folder })
    return firstOpen()
  }
  return { world, runtime, folder, firstOpen, ask, isWritten: () => existsSync(join(folder, 'note.txt')) }
}

test('run says how to answer, and a request is listed and approved from any folder, once', async () => {
  const { world, folder, firstOpen, isWritten } = await worldOfAskers()
  const running = world.cli(['run', folder])
  const { request_id, agent_id } = await firstOpen()
  const elsewhere = { cwd: world.root }

  const [json, text, narrowed, doctor] = await Promise.all([
    world.cli(['approvals', '--json'], elsewhere),
    world.cli(['approvals'], elsewhere),
    world.cli(['approvals', '-C', '.'], elsewhere),
    world.cli(['doctor']),
  ])
  const approved = await world.cli(['approve', request_id], elsewhere)
  const again = await world.cli(['deny', request_id], elsewhere)

  expect(JSON.parse(json.stdout)).toEqual({ requests: [{ request_id, agent_id, write: folder, reason: REASON }] })
  expect(text.stdout.match(/^rq_.*/gm)).toEqual([`${request_id} asks to read and write in the folder ${folder}`])
  expect(text.stdout).toMatch(/^[\n -~]+$/)
  expect(narrowed.stdout).toBe('No request is open.\n')
  expect(doctor.stdout).toContain('1 request(s) for access')
  expect(approved.stdout).toBe(`${agent_id} may now read and write in the folder ${folder}\n`)
  expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining(`${request_id} was already approved`) })
  expect(await running).toMatchObject({ code: 0, stderr: expect.stringContaining(`approve ${request_id}`) })
  expect(isWritten()).toBe(true)
})

test('nothing is granted by a denial, from inside a child, to an ended child or under an unknown id', async () => {
  const { world, runtime, ask, isWritten } = await worldOfAskers()
  const refusalOf = async (id: string, env = {}) => {
    const { code, stderr } = await world.cli(['approve', id], { env })
    expect(code).toBe(1)
    return stderr
  }

  const denied = await ask()
  expect(await refusalOf(denied.request_id, { SUBAGENT_PARENT_DEPTH: '1' })).toMatch(/^UNAUTHORIZED/)
  expect(await world.cli(['deny', denied.request_id])).toMatchObject({ code: 0 })
  await runtime.wait([denied.agent_id])
  const ended = await ask()
  await runtime.interrupt(ended.agent_id)
  await runtime.wait([ended.agent_id])

  expect(await refusalOf(ended.request_id)).toContain(
    `${ended.request_id} is closed, because ${ended.agent_id} has ended`,
  )
  expect(await refusalOf('rq_nobody_1')).toContain('no request "rq_nobody_1"')
  expect(isWritten()).toBe(false)
})
