import { lstatSync, mkdirSync, readlinkSync, renameSync, statSync } from 'node:fs'
import { delimiter } from 'node:path'
import PQueue from 'p-queue'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { worktreeVariables } from '../../src/runtime/ready/variables.ts'
import { needs } from '../support/needs.ts'
import { PATH, pathWith, WINDOWS } from '../support/system.ts'
import { createStage } from './stage.ts'

const PROJECT = { '.gitignore': 'node_modules/\ndist/\n', 'package.json': { dependencies: { dep: '1' } } }
const INSTALLED = { 'node_modules/dep/index.js': 'installed' }

/** Windows has no `cp`, so Node copies there. */
function pretend(platform: string) {
  const original = process.platform
  Object.defineProperty(process, 'platform', { value: platform })
  onTestFinished(() => void Object.defineProperty(process, 'platform', { value: original }))
}

describe.each([process.platform, 'freebsd'])('copied as on %s', (platform) => {
  test('a worktree has its own node_modules, nested ones too, and no write to them reaches the parent', async () => {
    needs('a POSIX shell')
    const { source, worktree } = createStage({ ...PROJECT, 'web/package.json': {} })
    source.write({ ...INSTALLED, 'node_modules/dep/cli': '#!/bin/sh\necho ran', 'web/node_modules/-x/a.js': 'nested' })
    source.write({ 'node_modules/.cache/built': 'stale', 'untracked/node_modules/b.js': '' })
    source.link('node_modules/.bin/dep', '../dep/cli')
    pretend(platform)

    const tree = await worktree()
    tree.write({ 'node_modules/dep/index.js': 'changed' })

    expect(tree).toMatchObject({ provided: ['node_modules', 'web/node_modules'], notes: [] })
    expect(tree.run('node_modules/.bin/dep')).toBe('ran\n')
    expect(tree.read('web/node_modules/-x/a.js')).toBe('nested')
    expect(tree.has('node_modules/.cache')).toBe(false)
    expect(source.read('node_modules/dep/index.js')).toBe('installed')
    expect(statSync(source.at('node_modules/dep/cli')).nlink).toBe(1)
  })

  test("a workspace's packages link to the worktree's own, however the parent's links are spelled", async () => {
    const { root, source, worktree } = createStage({ ...PROJECT, 'packages/a/index.js': '' })
    source.write(INSTALLED)
    root.link('alias', source.top)
    const links = {
      relative: '../packages/a',
      absolute: source.at('packages/a'),
      roundabout: '../../work/packages/a',
      aliased: root.at('alias/packages/a'),
    }
    for (const [name, target] of Object.entries(links)) source.link(`node_modules/${name}`, target)
    source.link('node_modules/inner', source.at('node_modules/dep'))
    pretend(platform)

    const first = await worktree()
    first.link('node_modules/added', source.at('packages/a'))
    const second = await worktree({ from: first.top })

    for (const tree of [first, second]) {
      for (const name of Object.keys(links)) expect(tree.real(`node_modules/${name}`)).toBe(tree.at('packages/a'))
      expect(tree.real('node_modules/inner')).toBe(tree.at('node_modules/dep'))
      expect(tree.notes).toEqual([])
    }
    expect(second.real('node_modules/added')).toBe(second.at('packages/a'))
  })
})

test("pnpm's scripts and records name the worktree, also one that lies in its source", async () => {
  needs('a POSIX shell')
  const { source, worktree } = createStage(PROJECT, { dataDir: 'work/.data' })
  source.write({
    ...INSTALLED,
    'node_modules/.pnpm/node_modules/.bin/x': `#!/bin/sh\necho "${source.top}/node_modules:${source.top}-other/lib"`,
    'node_modules/.modules.yaml': 'layoutVersion: 5\nstoreDir: /users/store/v10\n',
    'node_modules/.pnpm-workspace-state-v1.json': { projects: { [source.top]: {} } },
  })

  const first = await worktree()

  for (const tree of [first, await worktree({ from: first.top })]) {
    expect(tree.run('node_modules/.pnpm/node_modules/.bin/x')).toBe(
      `${tree.top}/node_modules:${source.top}-other/lib\n`,
    )
    expect(JSON.parse(tree.read('node_modules/.pnpm-workspace-state-v1.json')).projects).toEqual({ [tree.top]: {} })
    expect(tree.variables().npm_config_store_dir).toBe(tree.at('node_modules/.pnpm-store'))
    expect(tree.read('node_modules/.modules.yaml')).toContain(`storeDir: "${tree.at('node_modules/.pnpm-store/v10')}"`)
  }
})

test('a node_modules that is itself a link becomes a folder of the worktree', async () => {
  const { root, source, worktree } = createStage({ ...PROJECT, 'packages/a/index.js': '' })
  root.write({ 'disk/modules/dep/index.js': 'installed', 'disk/modules/.package-lock.json': {} })
  root.link('disk/modules/a', '../../work/packages/a')
  source.link('node_modules', root.at('disk/modules'))

  const tree = await worktree()

  expect(tree.real('node_modules/dep')).toBe(tree.at('node_modules/dep'))
  expect(tree.real('node_modules/a')).toBe(tree.at('packages/a'))
  expect(tree.notes).toEqual([])
})

test.each(['home/.ssh', 'home', 'App Support/data/sessions', 'documents'])(
  'a node_modules that links to %s is not copied',
  async (folder) => {
    const { root, home, source, worktree } = createStage(PROJECT)
    home.write({ '.ssh/id': 'dummy' })
    root.write({ [`${folder}/${folder === 'documents' ? 'letter' : '.bin'}`]: '' })
    source.link('node_modules', root.at(folder))

    const tree = await worktree()

    expect(tree.has('node_modules')).toBe(false)
    expect(tree.notes[0]).toMatch(/lacks "node_modules" .*(may not read|no installed packages)/)
  },
)

test('nothing is written through a link that the commit has', async () => {
  const { root, source, run, commit, worktree } = createStage({ '.gitignore': 'node_modules/\n.env\n' })
  mkdirSync(root.at('elsewhere'))
  for (const name of ['web', 'node_modules']) source.link(name, root.at('elsewhere'))
  commit()
  run('git tag linked; rm web node_modules')
  source.write({ ...INSTALLED, 'web/a': '', 'web/node_modules/b': '', 'web/.env': '', '.worktreeinclude': '.env' })
  commit()

  const tree = await worktree({ base: 'linked' })

  expect(run('ls -A ../elsewhere')).toBe('')
  expect(tree.provided).toEqual([])
  expect(tree.notes).toEqual([
    expect.stringMatching(/lacks "web\/.env".* is a link/),
    expect.stringContaining('a link or a file at "node_modules"'),
  ])
})

test('a copy during which a folder was replaced is thrown away', async () => {
  const { root, source, worktree } = createStage(PROJECT)
  source.write(INSTALLED)
  const { signal } = new AbortController()
  let swaps = 0
  const swap = () => {
    renameSync(source.at('node_modules/dep'), root.at(`old-${swaps++}`))
    source.write(INSTALLED)
  }
  // Both come after the folders have been listed: Node listens for the abort as it starts `cp`, and a copy without `cp`
  // waits for its queue.
  const spy = WINDOWS
    ? vi.spyOn(PQueue.prototype, 'onIdle').mockImplementation(async () => swap())
    : vi.spyOn(signal, 'addEventListener').mockImplementation(swap)
  onTestFinished(() => spy.mockRestore())

  const tree = await worktree({ signal })

  expect(tree.has('node_modules')).toBe(false)
  expect(tree.notes[0]).toContain('kept changing while it was copied')
})

test('an abort rejects, and a source that is gone does not', async () => {
  const { root, worktree } = createStage(PROJECT)

  await expect(worktree({ signal: AbortSignal.abort() })).rejects.toThrow('aborted')
  expect((await worktree({ from: root.at('gone') })).notes).toEqual([expect.stringContaining('lacks dependencies')])
})

test("Yarn's Plug'n'Play map still leads to the user's cache", async () => {
  const { home, source, worktree } = createStage({ ...PROJECT, '.gitignore': '.pnp.*\n.yarn\n' })
  source.write({ '.pnp.cjs': '"packageLocation": "../home/cache/dep.zip/dep/",', '.yarn/unplugged/native/a': '' })

  const tree = await worktree()

  expect(tree).toMatchObject({ provided: ['.pnp.cjs', '.yarn/unplugged'], notes: [] })
  expect(tree.at(tree.read('.pnp.cjs').split('"')[3])).toBe(home.at('cache/dep.zip/dep'))
})

test("the parent's PATH and NODE_PATH lead into the worktree, and nothing changes outside one", async () => {
  const { source, context, worktree } = createStage(PROJECT)
  source.write({ ...INSTALLED, '.tools/go': '' })
  Object.assign(context.env, pathWith(source.at('node_modules/.bin'), source.at('.tools'), '.'))
  context.env.NODE_PATH = `${source.at('lib')}${delimiter}/opt/lib`
  context.env.SECRET_FILE = source.at('secret')

  const tree = await worktree()

  expect(tree.variables()).toEqual({
    PATH: expect.stringContaining(pathWith(tree.at('node_modules/.bin'), source.at('.tools'))[PATH]),
    NODE_PATH: `${tree.at('lib')}${delimiter}/opt/lib`,
  })
  expect(worktreeVariables(source.top, context)).toEqual({})
})

describe('a note names', () => {
  test('dependencies that the parent never installed, with the command, but not those of a fixture', async () => {
    const fixture = { 'test/app/package.json': PROJECT['package.json'], 'test/app/yarn.lock': '' }
    const { worktree } = createStage({ ...PROJECT, ...fixture, 'pnpm-lock.yaml': '' })

    expect((await worktree()).notes).toEqual([
      expect.stringMatching(/lacks "dep", which "package.json" .*"pnpm install"/),
    ])
  })

  test("the dependencies of a workspace's packages, if it was never installed", async () => {
    const { worktree } = createStage({
      'package.json': { workspaces: ['a'] },
      'a/package.json': PROJECT['package.json'],
    })

    expect((await worktree()).notes).toEqual([expect.stringMatching(/lacks "dep", which "a\/package.json"/)])
  })

  test("a lock file that differs from the source's in more than its line ends", async () => {
    const { source, commit, worktree } = createStage({ ...PROJECT, 'package-lock.json': 'old\n' })
    source.write({ ...INSTALLED, 'package-lock.json': 'new\n' })
    commit()
    source.write({ 'package-lock.json': 'new\r\n' })

    expect((await worktree()).notes).toEqual([])
    expect((await worktree({ base: 'HEAD~' })).notes).toEqual([
      expect.stringMatching(/"package-lock.json" differs .*"npm install"/),
    ])
  })

  test("a linked package's missing build output, unless that was copied", async () => {
    const { source, worktree } = createStage({ ...PROJECT, 'a/package.json': { exports: { '.': './dist/index.js' } } })
    source.write({ ...INSTALLED, 'a/dist/index.js': '' })
    source.link('node_modules/a', '../a')

    expect((await worktree()).notes).toEqual([expect.stringMatching(/lacks "a\/dist".*Run the build/)])
    source.write({ '.worktreeinclude': 'dist/' })
    expect((await worktree()).notes).toEqual([])
  })

  test('a package that is linked from outside the repository, which stays a link', async () => {
    const { root, source, worktree } = createStage(PROJECT)
    root.write({ 'sibling/index.js': '' })
    source.link('node_modules/dep', '../../sibling')

    const tree = await worktree()

    expect(lstatSync(tree.at('node_modules')).isDirectory()).toBe(true)
    expect(readlinkSync(tree.at('node_modules/dep'))).toBe(root.at('sibling'))
    expect(tree.notes).toEqual([expect.stringContaining(`lead out of the repository, to "${root.at('sibling')}"`)])
  })
})
