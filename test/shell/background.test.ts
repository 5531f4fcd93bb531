import { existsSync, readdirSync, renameSync } from 'node:fs'
import { expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'
import { makeShell, pause, processesWith, sandboxTest } from './child.ts'

/** Serves "hello" on a free port, which it writes to the file `port`. `name` tells its process from others. */
const serve = (name) => `exec '${process.execPath}' -e "
  require('net').createServer((client) => client.end('hello', () => console.log('served'))).listen(0, '127.0.0.1', function () {
    require('fs').writeFileSync('port', String(this.address().port))
  })" ${name}`
const VISIT = 'until [ -s port ]; do sleep 0.01; done; cat < /dev/tcp/127.0.0.1/$(cat port)'

for (const [sandbox, check] of [
  ['workspace-write', sandboxTest],
  ['full-access', test],
] as const) {
  check(`${sandbox}: a job serves its child's later commands, gives its output once, and can be stopped`, async () => {
    needs('a POSIX shell', 'ps')
    const child = makeShell({ sandbox })
    const name = `${child.home}-server`
    expect(await child.run(serve(name), { background: true })).toEqual({ text: '[No output.]\n[Job 1 is running.]' })

    expect(await child.run(VISIT)).toEqual({ text: 'hello' })
    await expect.poll(() => child.run(undefined, { job: 1 })).toEqual({ text: 'served\n[Job 1 is running.]' })
    if (sandbox !== 'full-access' && process.platform === 'linux')
      expect((await child.another().run(VISIT)).text).toContain('Connection refused')

    expect(await child.run(undefined, { job: 1, stop: true })).toEqual({ text: '[No output.]\n[Job 1 was stopped.]' })
    expect(processesWith(name)).toEqual([])
    expect(readdirSync(child.at('.'))).toEqual(['port'])
  })
}

sandboxTest(
  'a job lasts from turn to turn, ends when its child settles, and is credited with its changes',
  async () => {
    const held = gate()
    const world = await createWorld({})
    const name = `${world.root}-server`
    const shell = (input) => ({ calls: [{ name: 'shell', input }] })
    const steps = [
      () => shell({ command: serve(name), background: true }),
      () => held.pass().then(() => 'Started.'),
      () => shell({ command: VISIT }),
      ({ results }) => results.at(-1),
    ]
    world.model.script = (request) => steps.shift()!(request)
    const host = await world.server()
    const { agent_id } = await host.call('subagent', { prompt: 'Serve', run_in_background: true })
    await held.reached
    await host.call('send_message', { agent_id, message: 'Visit' })
    held.open()

    const { notices } = await host.call('wait_agent')

    expect(notices).toMatchObject([{ output: 'hello', changed_files: ['port'] }])
    expect(processesWith(name)).toEqual([])
    expect(readdirSync(world.workspace)).toEqual(['port'])
  },
)

sandboxTest('the end of a job is told at once if it fails to start, and otherwise with the next result', async () => {
  const child = makeShell()
  await child.run('echo no such port; exit 3', { background: true })
  expect(await child.run(undefined, { job: 1, timeout_seconds: 60 })).toMatchObject({
    isError: true,
    text: expect.stringContaining('[Job 1 has ended with exit status 3.]'),
  })
  await child.run(pause('a'), { background: true })
  await expect
    .poll(() => child.run('touch go-a'))
    .toEqual({ text: '[No output.]\n[Job 2 has ended with exit status 0.]' })
  expect(await child.run('true')).toEqual({ text: '[No output.]' })
})

sandboxTest('a job cannot create configuration, and ends when there is some that it could write', async () => {
  const [added, replaced] = [makeShell(), makeShell()]
  replaced.put('.envrc')
  const command = `echo x > .mcp.json; mkdir app; echo x > app/.envrc; ${pause('a')}`
  await Promise.all([added, replaced].map((child) => child.run(command, { background: true })))
  await expect.poll(() => [added, replaced].every((child) => existsSync(child.at('at-a')))).toBe(true)
  expect((await added.run(undefined, { job: 1 })).text).toContain('[Job 1 is running.]')
  expect(added.denied().sort()).toEqual(['shell .mcp.json', expect.stringContaining('app/.envrc (renamed')])

  added.put('lib/.vscode/tasks.json')
  // As an editor saves.
  replaced.put('saved')
  renameSync(replaced.at('saved'), replaced.at('.envrc'))

  const ends = await Promise.all(
    [added, replaced].map((child) => child.run(undefined, { job: 1, timeout_seconds: 60 })),
  )
  expect(ends.map(({ text }) => /replaced (\S+),.*Start it again/.exec(text)?.[1])).toEqual(['lib/.vscode', '.envrc'])
  expect(existsSync(added.at('lib/.vscode/tasks.json'))).toBe(true)
})
