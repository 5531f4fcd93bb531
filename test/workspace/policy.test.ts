import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { policyOf } from '../../src/providers/policy.ts'
import { GUARDED_IN_CLONE } from '../../src/runtime/git/layout.ts'
import { needs } from '../support/needs.ts'
import { WINDOWS } from '../support/system.ts'
import { aimedAt, makeChild } from './child.ts'

async function expectDenied(child, tool, path, why) {
  child.facts.length = 0
  expect(await child.call(tool, aimedAt(tool, path))).toEqual({ isError: true, text: expect.stringMatching(why) })
  expect(child.facts).toEqual([{ type: 'denied', what: expect.stringContaining(tool) }])
}

async function expectUsable(child, path) {
  expect((await child.call('write_file', { path, content: 'mine' })).text).toMatch(/^Created/)
  expect(await child.call('read_file', { path })).toEqual({ text: '1\tmine' })
}

it.each([
  '../outside/new',
  '../project-two/new',
  'out/new',
  'out/deep/er/new',
  'dangling',
  'out/../new',
  'no/../out/new',
  '~/new',
])('keeps a write to %s from leaving the directory', async (path) => {
  const child = makeChild()
  child.put('../outside/file')
  child.link('out', '../outside')
  child.link('dangling', '../outside/new')
  await expectDenied(child, 'write_file', path, /outside your directory/)
  expect(['../outside/new', '../new'].filter((each) => existsSync(child.at(each)))).toEqual([])
})

it.each([
  '.git',
  '.git/hooks/pre-commit',
  'vendor/lib/.GIT/config',
  '.git./config',
  '.Claude/settings.json',
  '.claude/worktrees/a/.claude/settings.json',
  'app/.vscode/tasks.json',
  '.github/agents/a.md',
  '.mcp.json',
  'opencode.json',
  '.zshrc',
])('never writes %s', async (path) => {
  if (path.includes('./')) needs('POSIX file names')
  const child = makeChild()
  await expectDenied(child, 'write_file', path, /configuration.*full-access/)
  expect(existsSync(child.at(path))).toBe(false)
})

it.each(['.gitignore', '.github/workflows/ci.yml', 'src/agents/a.ts', '..notes', 'my.claude/a'])('writes %s', (path) =>
  expectUsable(makeChild(), path),
)

it('protects configuration behind a link, a bare repository and a plugin', async () => {
  const child = makeChild({ plugins: ['project/plugin.js'] })
  child.put('.git/config')
  child.link('alias', '.git')
  child.link('.cursor', 'shared')
  child.link('../.bashrc', 'project/bashrc')
  for (const name of ['HEAD', 'objects/a', 'refs/a']) child.put(`bare/${name}`)
  for (const path of ['alias/config', 'shared/mcp.json', 'bashrc', 'bare/hooks/update', 'Plugin.js']) {
    await expectDenied(child, 'write_file', path, /full-access/)
  }
})

it("protects the hooks and the config that a repository keeps among the project's files", async () => {
  const child = makeChild()
  child.put('.git/config', '[core]\n\thooksPath = tools/hooks # ours\n[include]\n\tpath = "../team.conf"\n')
  child.link('.git/hooks/pre-push', '../../scripts/push')
  for (const path of ['tools/hooks/pre-commit', 'team.conf', 'scripts/push']) {
    await expectDenied(child, 'write_file', path, /hooks or the configuration/)
  }
  await expectUsable(child, 'scripts/build')
})

it.each([
  [['config', 'HEAD', 'refs/a'], 'objects/a'],
  [['config', 'commondir'], 'HEAD'],
])('lets no git directory be put together from %j and %s', async (first, last) => {
  const child = makeChild()
  for (const name of first) await expectUsable(child, `made/${name}`)
  await expectDenied(child, 'write_file', `made/${last}`, /git directory/)
})

it('protects a folder on the PATH, unless it is the project itself', async () => {
  const child = makeChild({ programs: ['project/.venv/bin', 'project'] })
  await expectDenied(child, 'write_file', '.venv/bin/git', /on the PATH/)
  await expectUsable(child, '.venv/lib/a')
})

it("opens a writable root inside a folder of programs, such as pnpm's store, but never that folder", async () => {
  const child = makeChild({ programs: ['pnpm', 'bin'], writableRoots: ['pnpm/store', 'bin'] })
  await expectUsable(child, '../pnpm/store/a')
  await expectDenied(child, 'write_file', '../bin/git', /on the PATH/)
})

it('lets a child in a folder of a worktree read the rest of that worktree', async () => {
  const child = makeChild({ cwd: 'data/worktrees/one/app' })
  child.put('../a')
  expect(await child.call('read_file', { path: '../a' })).toEqual({ text: '1\tneedle' })
  await expectDenied(child, 'write_file', '../a', /outside your directory/)
})

it('gives no more to a child whose directory is a protected one', async () => {
  await expectDenied(makeChild({ cwd: 'project/.git/hooks' }), 'write_file', 'pre-commit', /\.git/)
  for (const cwd of ['project/data', 'project/data/sessions', 'project/data/worktrees']) {
    await expectDenied(makeChild({ cwd, dataDir: 'project/data' }), 'read_file', 'a.jsonl', /data directory/)
  }
})

it('works in a checkout that a host keeps in its own folder', () =>
  expectUsable(makeChild({ workspace: '.codex/worktrees/1/project' }), 'a'))

it('lets a read-only child read, and records each write that it tried', async () => {
  const child = makeChild({ sandbox: 'read-only' })
  child.put('a')
  await expectDenied(child, 'write_file', 'a', /read-only/)
  await expectDenied(child, 'edit_file', 'a', /read-only/)
  expect(await child.call('read_file', { path: 'a' })).toEqual({ text: '1\tneedle' })
})

it('reads the workspace and allowedRoots, but writes to neither', async () => {
  const child = makeChild({ cwd: 'project/app', allowedRoots: ['library'] })
  for (const path of ['../a', '../../library/a']) {
    child.put(path)
    expect(await child.call('read_file', { path })).toEqual({ text: '1\tneedle' })
    await expectDenied(child, 'edit_file', path, /outside your directory/)
  }
})

it('reads nothing else, by path, link or search, and names the setting', async () => {
  const child = makeChild()
  child.put('../other/a')
  child.link('out', '../other')
  child.link('file', '../other/a')
  const fix = `allowedRoots in ${child.scope.context.settingsFile}`
  for (const path of ['../other/a', '../other/missing', 'file']) await expectDenied(child, 'read_file', path, fix)
  for (const tool of ['grep', 'glob']) await expectDenied(child, tool, 'out', fix)
  expect((await child.call('grep', { pattern: 'needle' })).text).toBe('No line matches.')
  expect((await child.call('glob', { pattern: '*/a' })).text).toMatch(/^No file/)
})

it('hides our data, our settings and credential stores even inside the workspace', async () => {
  const child = makeChild({ workspace: '.', dataDir: 'da[t]a {1}' })
  const secrets = ['da[t]a {1}/a.jsonl', 'settings.json', '.ssh/made-up', '.aws/credentials', 'moved/auth.json']
  secrets.push('.config/chromium/Default/History', '.mozilla/firefox/made-up/places.sqlite')
  for (const path of [...secrets, 'open']) child.put(path)
  for (const path of secrets) {
    for (const tool of ['read_file', 'grep', 'write_file', 'edit_file']) {
      await expectDenied(child, tool, path, /belongs to.*full-access/)
    }
  }
  expect((await child.call('grep', { pattern: 'needle' })).text).toBe('open:1:needle')
  for (const pattern of ['**', '**/*e*']) expect((await child.call('glob', { pattern })).text).toBe('open')
  if (!WINDOWS) expect(policyOf(child.scope).unreadable).toContain('/proc')
})

it.each([{ workspace: 'data/scratch' }, { cwd: 'data/worktrees/one' }])(
  'lets a child use its own folder in the data directory and no other: %j',
  async (options) => {
    const child = makeChild({ ...options, allowedRoots: ['.'] })
    await expectUsable(child, 'a')
    expect((await child.call('grep', { pattern: 'mine' })).text).toBe('a:1:mine')
    await expectDenied(child, 'read_file', '../two/a', /data directory/)
    await expectDenied(child, 'write_file', '.git', /configuration/)
  },
)

it('lifts all of it for full-access', async () => {
  const child = makeChild({ sandbox: 'full-access' })
  for (const path of ['../other/a', '.git/config', '../data/a', '~/.ssh/made-up']) await expectUsable(child, path)
  expect(readFileSync(child.at('../.ssh/made-up'), 'utf8')).toBe('mine')
})

it('lists the paths that a sandbox needs', () => {
  const { scope, at } = makeChild({ dataDir: 'project/data', plugins: ['project/p.js', 'elsewhere.js'] })
  const policy = policyOf(scope)
  expect(policy.writeRoots).toEqual([scope.cwd])
  expect(policy.protectedPaths()).toEqual(expect.arrayContaining(['.git', '.mcp.json', 'data', 'p.js'].map(at)))
  expect(policy.protectedPaths()).not.toContain(at('../elsewhere.js'))
  expect(policy.unreadable).toEqual(expect.arrayContaining(['data', '../settings.json', '../.ssh'].map(at)))
  expect(policyOf({ ...scope, sandbox: 'read-only' }).writeRoots).toEqual([])
  expect(policyOf({ ...scope, sandbox: 'full-access' }).writeRoots).toBeUndefined()
})

/** A child in the clone "one", which borrows from its parent's clone, which borrows from the user's repository. */
function cloneChild(cwd: string, ownerCwd: string, options = {}) {
  const child = makeChild({ cwd: `data/worktrees/one${cwd}`, ...options })
  const inHome = (path) => join(child.home, path)
  child.put(inHome('data/clones/one/cwd'), inHome(`data/worktrees/one${ownerCwd}`))
  child.put(inHome('data/clones/one/git/objects/info/alternates'), `${inHome('data/clones/parent/git/objects')}\n`)
  child.put(inHome('data/clones/parent/git/objects/info/alternates'), `${inHome('user.git/objects')}\n`)
  return { ...child, inHome, git: inHome('data/clones/one/git'), policy: policyOf(child.scope) }
}

it("opens a clone's git directory to commands, but not its guarded entries, and not to file tools", async () => {
  const child = cloneChild('', '')
  const { policy, git, inHome } = child
  expect(policy.writeRoots).toEqual([child.scope.cwd, git])
  expect(policy.protectedPaths().filter((path) => path.startsWith(git))).toEqual(
    GUARDED_IN_CLONE.map((name) => join(git, name)),
  )
  expect(policy.exempt).toEqual([child.scope.cwd, git, inHome('data/clones/parent/git')])
  expect(policy.read(inHome('user.git/lfs/a')).why).toBeUndefined()
  await expectDenied(child, 'write_file', join(git, 'refs/heads/a'), /git directory/)
  for (const path of ['one/cwd', 'two/git/HEAD'])
    await expectDenied(child, 'read_file', inHome(`data/clones/${path}`), /data directory/)
  expect(policyOf({ ...child.scope, sandbox: 'read-only' })).toMatchObject({ writeRoots: [], exempt: policy.exempt })
})

it("gives a worktree's own child all of it from a subfolder, and holds a narrowed descendant to its folder", async () => {
  const owner = cloneChild('/app', '/app')
  expect(owner.policy.writeRoots).toEqual([owner.at('..'), owner.git])
  expect(owner.policy.protectedPaths()).toEqual(expect.arrayContaining(['../.git', '.mcp.json'].map(owner.at)))
  await expectUsable(owner, '../a')

  const narrowed = cloneChild('/app/docs', '/app')
  expect(narrowed.policy.writeRoots).toEqual([narrowed.scope.cwd])
  await expectDenied(narrowed, 'write_file', '../a', /outside your directory/)
})

it('opens writableRoots to workspace-write alone, and keeps what is hidden or protected in them', async () => {
  const writableRoots = ['cache', '.ssh', 'tools/bin', 'data']
  const child = makeChild({ writableRoots, programs: ['tools/bin', 'cache/bin'] })
  await expectUsable(child, '../cache/a')
  for (const path of ['cache/x/.git/config', 'cache/bin/git', '.ssh/a', 'tools/bin/a', 'data/a'])
    await expectDenied(child, 'write_file', `../${path}`, /full-access/)
  const policy = policyOf(child.scope)
  expect(policy.writeRoots).toEqual([child.scope.cwd, child.at('../cache')])
  expect(policy.protectedPaths()).toEqual(expect.arrayContaining(['../cache/bin', '../cache/.mcp.json'].map(child.at)))
  await expectDenied(makeChild({ writableRoots, sandbox: 'read-only' }), 'write_file', '../cache/a', /read-only/)
})

it("lets no writable root open the rest of a worktree, or the user's repository", async () => {
  const child = cloneChild('/app', '', { writableRoots: ['.'] })
  await expectDenied(child, 'write_file', '../a', /outside your directory/)
  await expectDenied(child, 'write_file', child.inHome('user.git/config'), /repository/)
  expect(child.policy.protectedPaths()).toContain(child.inHome('user.git'))
})
