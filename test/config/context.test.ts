import { existsSync, mkdirSync, rmSync, statSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished, vi } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { context } from '../../src/runtime/contract/settings.ts'
import { needs } from '../support/needs.ts'
import { makeHome } from './home.ts'

it('gives one valid object while nothing changes, and creates nothing', async () => {
  const { env, cwd, dataDir, file } = makeHome('{}')
  const source = contextSource({ env: { ...env, UNSET: undefined }, cwd })
  const [first, second] = await Promise.all([source(), source()])
  expect(context.parse(first)).toMatchObject({ workspace: cwd, dataDir, settingsFile: file, depth: 0, notes: [] })
  expect(first.env).toStrictEqual(env)
  expect(second).toBe(first)
  expect(await source()).toBe(first)
  expect(existsSync(dataDir)).toBe(false)
  expect((await contextSource({ env, cwd })()).server).not.toBe(first.server)
})

it('sees every rewrite of the same size and time, however quick', async () => {
  const { env, cwd, file } = makeHome()
  const source = contextSource({ env, cwd })
  const { server } = await source()
  for (let index = 10; index < 60; index++) {
    writeFileSync(file, `{"model": "a/${index}"}`)
    utimesSync(file, 1, 1)
    expect(await source()).toMatchObject({ server, settings: { model: `a/${index}` } })
  }
})

it('sees a change to a file that had long been at rest', async () => {
  const { env, cwd, file } = makeHome('{"model": "a/1"}')
  vi.setSystemTime(Date.now() + 3_600_000)
  onTestFinished(() => void vi.useRealTimers())
  const source = contextSource({ env, cwd })
  expect(await source()).toBe(await source())
  writeFileSync(file, '{"model": "a/22"}')
  expect((await source()).settings.model).toBe('a/22')
  rmSync(file)
  expect((await source()).settings.model).toBeUndefined()
})

it('refuses each call while the file is broken, and recovers when it is mended', async () => {
  const { env, cwd, file } = makeHome('{}')
  const source = contextSource({ env, cwd })
  await source()
  writeFileSync(file, '{')
  await expect(source()).rejects.toThrow('BAD_CONFIG')
  await expect(source()).rejects.toThrow('BAD_CONFIG')
  writeFileSync(file, '{"model": "a/b"}')
  expect((await source()).settings.model).toBe('a/b')
})

it('lays overrides over the file and the environment, by key', async () => {
  const { env, cwd } = makeHome('{"limits": {"maxDepth": 1, "maxExternal": 2}, "agents": {"a": {}}}')
  const limits = { maxExternal: 5, maxDepth: undefined }
  const overrides = { model: 'o/m', provider: undefined, limits, agents: { b: {} }, allowedRoots: ['lib'] }
  const variables = { ...env, SUBAGENT_MODEL: 'e/m', SUBAGENT_PROVIDER: 'fork' }
  expect((await contextSource({ env: variables, cwd, overrides })()).settings).toMatchObject({
    model: 'o/m',
    provider: 'fork',
    limits: { maxDepth: 1, maxExternal: 5 },
    agents: { a: {}, b: {} },
    allowedRoots: [join(cwd, 'lib')],
  })
  const wrong = contextSource({ env, cwd, overrides: { limits: { maxDepth: -1 } } })
  await expect(wrong()).rejects.toThrow(/BAD_CONFIG.*library: limits.maxDepth/)
})

it('takes the real path of SUBAGENT_WORKSPACE, once it exists', async () => {
  const { env, cwd, home } = makeHome()
  const source = contextSource({ env: { ...env, SUBAGENT_WORKSPACE: '~/link' }, cwd: '/' })
  await expect(source()).rejects.toThrow(/BAD_CONFIG: SUBAGENT_WORKSPACE.*does not exist/)
  symlinkSync(cwd, join(home, 'link'))
  expect((await source()).workspace).toBe(cwd)
})

it("takes the host's first root only when started in / or the home", async () => {
  const { env, cwd, home } = makeHome()
  const root = join(home, 'root')
  mkdirSync(root)
  const workspaceFrom = async (start) => {
    return (await contextSource({ env, cwd: start, roots: async () => [root, cwd] })()).workspace
  }
  expect(await Promise.all(['/', home, cwd].map(workspaceFrom))).toEqual([root, root, cwd])
})

it('falls back to a private scratch workspace, and says so', async () => {
  needs('POSIX modes')
  const { env, home, dataDir } = makeHome()
  const { workspace, notes } = await contextSource({ env, cwd: home, roots: () => Promise.reject(new Error('no')) })()
  expect(workspace).toBe(join(dataDir, 'scratch'))
  expect([workspace, dataDir].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o700])
  expect(notes).toEqual([expect.stringMatching(/scratch.*SUBAGENT_WORKSPACE/)])
})

it("carries the parent's depth", async () => {
  const { env, cwd } = makeHome()
  expect((await contextSource({ env: { ...env, SUBAGENT_PARENT_DEPTH: ' 2' }, cwd })()).depth).toBe(2)
})

it.each([
  ['SUBAGENT_PARENT_DEPTH', '-1'],
  ['SUBAGENT_RUNTIME', 'both'],
  ['SUBAGENT_WORKSPACE', '~/config/subagent-mcp/config.json'],
])('refuses a wrong %s at the call, not at start-up', async (name, value) => {
  const { env, cwd } = makeHome('{}')
  const source = contextSource({ env: { ...env, [name]: value }, cwd })
  await expect(source()).rejects.toThrow(`BAD_CONFIG: ${name}`)
})
