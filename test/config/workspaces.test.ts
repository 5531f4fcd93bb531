import { mkdirSync, symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { describe, expect, it } from 'vitest'
import { neededVariables } from '../../src/cli/setup/variables.ts'
import { contextSource } from '../../src/config/context.ts'
import { writtenSettings } from '../../src/runtime/contract/settings.ts'
import { cloneFolderOf, worktreePath } from '../../src/runtime/git/layout.ts'
import { writeRecord } from '../../src/runtime/git/record.ts'
import { makeHome } from './home.ts'

function userWith(settings: object, variables: Record<string, string> = {}) {
  const made = makeHome(JSON.stringify(settings, null, 2))
  const contextIn = (folder = 'project') => {
    const cwd = resolve(made.home, folder)
    mkdirSync(cwd, { recursive: true })
    return contextSource({ env: { ...made.env, ...variables }, cwd })()
  }
  return { ...made, contextIn, settingsIn: async (folder?: string) => (await contextIn(folder)).settings }
}

describe('an entry of workspaces', () => {
  it('holds for its folder and below, the innermost last, and is not sent to a runtime', async () => {
    const { settingsIn, folder } = userWith({
      model: 'top/m',
      allowedDomains: ['top.example'],
      limits: { maxDepth: 1, maxCostPerDay: 5 },
      workspaces: {
        '~/project/inner/': { model: 'inner/m', limits: { maxCostPerDay: null } },
        '~/project': { model: 'outer/m', allowed_domains: ['a.example'], allowedRoots: ['lib'] },
        '~/missing': { model: 'missing/m' },
      },
    })

    const inner = await settingsIn('project/inner/deep')
    expect(inner).toMatchObject({
      model: 'inner/m',
      allowedDomains: ['a.example'],
      allowedRoots: [join(folder, 'lib')],
      limits: { maxDepth: 1, maxCostPerDay: null },
    })
    expect(inner).not.toHaveProperty('workspaces')
    expect(await settingsIn()).toMatchObject({ model: 'outer/m', limits: { maxCostPerDay: 5 } })
    expect(await settingsIn('project-2')).toMatchObject({ model: 'top/m', allowedDomains: ['top.example'] })
  })

  it('is found through a link, but not through one that the workspace could have made', async () => {
    const workspaces = { '~/link': { model: 'a/b' }, '~/project/tools': { sandbox: 'full-access' } }
    const { settingsIn, home, cwd } = userWith({ workspaces })
    symlinkSync(cwd, join(home, 'link'))
    symlinkSync('.', join(cwd, 'tools'))

    expect(await settingsIn()).toMatchObject({ model: 'a/b', sandbox: 'workspace-write' })
  })

  it("holds in an agent's worktree, and in a folder that the host names later", async () => {
    const { settingsIn, dataDir, cwd, env, home } = userWith({ workspaces: { '~/project': { model: 'a/b' } } })
    const worktree = worktreePath(dataDir, 'sa_1')
    mkdirSync(cloneFolderOf(worktree), { recursive: true })
    const lists = { published: [], provided: [], notes: [] }
    writeRecord(worktree, { repository: '', origin: cwd, lfs: '', isReady: true, ...lists })
    expect((await settingsIn(worktree)).model).toBe('a/b')

    const source = contextSource({ env, cwd: home, roots: async () => [cwd] })
    expect(source.peek().settings.model).toBeUndefined()
    expect((await source()).settings.model).toBe('a/b')
    expect(source.peek().settings.model).toBe('a/b')
  })

  it('gives way to the environment, which may lower its sandbox but not raise it', async () => {
    const read = (sandbox: string, SUBAGENT_SANDBOX: string) =>
      userWith(
        { workspaces: { '~': { model: 'a/b', sandbox } } },
        { SUBAGENT_MODEL: 'e/m', SUBAGENT_SANDBOX },
      ).settingsIn()

    expect(await read('full-access', 'read-only')).toMatchObject({ model: 'e/m', sandbox: 'read-only' })
    expect(await read('read-only', 'full-access')).toMatchObject({ sandbox: 'read-only' })
  })

  it("takes pasted servers, and keeps its notes and its endpoint's key to its own project", async () => {
    const entry = {
      servers: { a: { serverUrl: 'http://127.0.0.1:1/mcp', autoApprove: ['x'] } },
      endpoints: { lab: { apiKeyEnv: 'LAB' } },
    }
    const { contextIn } = userWith({ workspaces: { '~/project': entry } }, { LAB: 'dummy' })
    const [own, other] = [await contextIn(), await contextIn('other')]

    expect(own).toMatchObject({ env: { LAB: 'dummy' }, notes: [expect.stringContaining('autoApprove')] })
    expect(own.settings.mcpServers.a).toMatchObject({ url: 'http://127.0.0.1:1/mcp' })
    expect([other.env.LAB, other.notes]).toEqual([undefined, []])
    const settings = writtenSettings.parse({ workspaces: { '~/project': { endpoints: entry.endpoints } } })
    expect(neededVariables({ ...other, settings })).toContain('LAB')
  })

  it("keeps the key of an endpoint that it replaces from its project's children", async () => {
    const lab = (apiKeyEnv: string) => ({ endpoints: { lab: { apiKeyEnv } } })
    const user = userWith({ ...lab('USUAL'), workspaces: { '~/project': lab('OWN') } }, { USUAL: 'a', OWN: 'b' })
    const { env } = await user.contextIn()

    expect([env.USUAL, env.OWN]).toEqual([undefined, 'b'])
  })

  it.each([
    [{ 'code/shop': {} }, /workspaces\.code\/shop.*whole path/],
    [{ '$HOME/shop': {} }, /whole path/],
    [{ '~/code/*': {} }, /no \*/],
    [{ '~/elsewhere': { sandbx: 'read-only' } }, /line 4: unknown key workspaces\.~\/elsewhere\.sandbx/],
    [{ '~/elsewhere': { limits: { maxDepth: -1 } } }, /workspaces\.~\/elsewhere\.limits\.maxDepth/],
    [{ '~': { workspaces: {} } }, /unknown key workspaces\.~\.workspaces/],
    [{ '~': { defaultSandbox: 'full-access' } }, /workspaces\.~: defaultSandbox "full-access" is wider/],
  ])('is refused by name: %j', async (workspaces, message) => {
    await expect(userWith({ workspaces }).settingsIn()).rejects.toThrow(message)
  })
})

describe('defaultSandbox', () => {
  it('is refused when it is wider than the ceiling beside it', async () => {
    await expect(userWith({ defaultSandbox: 'full-access' }).settingsIn()).rejects.toThrow(
      /BAD_CONFIG.*defaultSandbox "full-access" is wider than sandbox "workspace-write"/,
    )
  })

  it('goes down with a ceiling that a variable or an entry lowers', async () => {
    const usual = { sandbox: 'full-access', defaultSandbox: 'workspace-write' }
    const users = [
      userWith(usual, { SUBAGENT_SANDBOX: 'read-only' }),
      userWith({ ...usual, workspaces: { '~': { sandbox: 'read-only' } } }),
    ]

    for (const { settingsIn } of users) {
      const { sandbox, defaultSandbox } = await settingsIn()
      expect([sandbox, defaultSandbox]).toEqual(['read-only', undefined])
    }
  })
})
