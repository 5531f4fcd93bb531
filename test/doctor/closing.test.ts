import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test, vi } from 'vitest'
import { needs } from '../support/needs.ts'
import { alive } from '../support/processes.ts'
import { createWorld } from '../support/world.ts'

const beside = (path: string) => fileURLToPath(new URL(path, import.meta.url))

test('close() leaves no idle MCP server', async () => {
  needs('ps')
  const world = await createWorld()
  const journal = join(world.root, 'journal')
  const notes = { command: process.execPath, args: [beside('../long-work/notes-server.js'), journal] }
  world.setSettings({ mcpServers: { notes } })
  const runtime = await world.runtime()
  await (await runtime.start({ prompt: 'go', tools: ['mcp__notes'] })).result
  const pids = [Number(readFileSync(journal, 'utf8'))]
  expect(alive(pids)).toEqual(pids)

  await runtime.close()

  expect(alive(pids)).toEqual([])
})

test('close() leaves no app server of a Codex worker that failed to close', async () => {
  needs('ps')
  const world = await createWorld()
  const env = { SEEN: join(world.root, 'seen') }
  const codex = { command: process.execPath, args: [beside('../drivers/fake-codex.js')], env }
  world.setSettings({ providers: { codex } })
  const runtime = await world.runtime()
  const { driver } = runtime.getProvider('codex')!
  const open = driver.open.bind(driver)
  vi.spyOn(driver, 'open').mockImplementation(async (...given) => {
    const worker = await open(...given)
    onTestFinished(() => worker.close?.())
    return { run: (turn) => worker.run(turn), close: () => Promise.reject(new Error('stuck')) }
  })
  // The fake answers with its process id.
  const pids = [Number((await (await runtime.start({ provider: 'codex', prompt: 'go' })).result).output)]
  expect(alive(pids)).toEqual(pids)

  await runtime.close()

  expect(alive(pids)).toEqual([])
})

test('closes each driver once, after its workers, although its provider is gone and another driver throws', async () => {
  const runtime = await (await createWorld()).runtime()
  const closed: string[] = []
  const register = (name: string, close: () => void) => {
    const open = () => ({
      run: ({ signal }) =>
        new Promise<{ stopReason: 'aborted' }>((end) => {
          closed.push('running')
          signal.addEventListener('abort', () => end({ stopReason: 'aborted' }))
        }),
      close: () => void closed.push('worker'),
    })
    const shared = { description: '', driver: { name, open, close }, capabilities: {}, prepare: () => ({}) }
    runtime.registerProvider({ ...shared, name: `${name}-twin` })()
    return runtime.registerProvider({ ...shared, name })
  }
  register('faulty', () => expect.unreachable())
  const remove = register('sound', () => closed.push('driver'))
  await runtime.start({ provider: 'sound', prompt: 'go' })
  await expect.poll(() => closed).toEqual(['running'])
  remove()

  await Promise.all([runtime.close(), runtime.close()])

  expect(closed).toEqual(['running', 'worker', 'driver'])
})
