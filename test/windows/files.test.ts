import { execFileSync } from 'node:child_process'
import {
  appendFileSync,
  closeSync,
  existsSync,
  linkSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import fs from 'node:fs/promises'
import { syncBuiltinESMExports } from 'node:module'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, onTestFinished, test, vi } from 'vitest'
import { checkDataDirectory } from '../../src/cli/doctor/machine.ts'
import { hostNamed } from '../../src/cli/setup/hosts.ts'
import { runSetup } from '../../src/cli/setup/run-setup.ts'
import { locationsOf } from '../../src/config/locations.ts'
import { findWorkspace } from '../../src/config/workspace.ts'
import { entriesFor, entriesOf } from '../../src/config/workspace-entries.ts'
import { grantable } from '../../src/providers/grantable.ts'
import { findIn } from '../../src/providers/instructions/find.ts'
import { Reader } from '../../src/providers/instructions/reader.ts'
import { policyOf } from '../../src/providers/policy.ts'
import { projectOf } from '../../src/providers/project.ts'
import { readAttachment } from '../../src/providers/read-attachment.ts'
import { grantCwd } from '../../src/runtime/jobs/rights.ts'
import * as busy from '../../src/runtime/util/busy-files.ts'
import { typedQuote } from '../../src/runtime/util/text.ts'
import { intercept, systemError } from '../durability/support.ts'
import { userEnvironment } from '../support/system.ts'
import { aimedAt, makeChild } from '../workspace/child.ts'

/** libuv's flag for opening a file as Excel does, so that nobody else can. */
const EXCLUSIVE = 0x10000000
const SHARE = String.raw`\\localhost\no-such-share`

function windowsChild(options: Parameters<typeof makeChild>[0] = {}) {
  const child = makeChild(options)
  const env = userEnvironment(child.home)
  Object.assign(child.scope.context, { env })
  const text = async (tool: string, input: object) => (await child.call(tool, input)).text
  return { ...child, env, text, aim: (tool: string, path: string) => text(tool, aimedAt(tool, path)) }
}

const inGitBash = (path: string) => `/${path[0]?.toLowerCase()}${path.slice(2).replaceAll('\\', '/')}`
const withSmallDrive = (path: string) => path.replace(/^./, (letter) => letter.toLowerCase())

function hold(path: string, flags: string | number = 'r') {
  const open = [openSync(path, flags)]
  const release = () => open.splice(0).forEach((fd) => closeSync(fd))
  onTestFinished(release)
  return release
}

test('a file is found by each spelling that Windows programs print', async () => {
  const { put, at, aim, scope } = windowsChild()
  put('src/top.ts')
  const file = at('src/top.ts')
  const spellings = [file.toUpperCase(), withSmallDrive(file), `\\\\?\\${file}`, inGitBash(file), `"${file}"`]

  for (const path of [...spellings, file.slice(2), pathToFileURL(file).href, 'SRC\\Top.ts']) {
    expect(await aim('read_file', path), path).toContain('needle')
    expect(await readAttachment({ ...scope, path, maxBytes: 100, anywhere: false })).toMatchObject({ path: file })
  }
  expect(await aim('write_file', inGitBash(at('new.txt')))).toBe('Created new.txt (1 bytes).')
  expect(grantCwd({ context: scope.context }, inGitBash(at('src')), 'read-only')).toBe(at('src'))
})

test('a backslash parts folders in a pattern, in a rule and at the end of a path', async () => {
  const { put, at, aim, text, scope } = windowsChild()
  for (const name of ['src/[id]/a.ts', 'other/b.ts']) put(name)
  put('.claude/rules/ts.md', '---\npaths: src\\**\\*.ts\n---\nA rule.')
  const absolute = [`${at('src')}\\**/*.ts`, `\\\\?\\${at('src')}\\*\\*.ts`, `${inGitBash(at('src'))}/**`]

  for (const pattern of ['src\\**\\*.ts', 'src\\[id]\\a.ts', 'src/\\[id\\]/*', ...absolute])
    expect(await text('glob', { pattern }), pattern).toBe('src\\[id]\\a.ts')
  for (const glob of ['src\\**\\*.ts', '!other\\*.ts'])
    expect(await text('grep', { pattern: 'needle', glob }), glob).toBe('src\\[id]\\a.ts:1:needle')
  const { rules } = await findIn(new Reader(scope, projectOf(scope)), scope.cwd)
  expect(rules.map(({ matches }) => [matches('src/x/a.ts'), matches('other/b.ts')])).toEqual([[true, false]])
  expect(await aim('write_file', 'folder\\')).toContain('name a file, not a folder')
  expect(existsSync(at('folder'))).toBe(false)
})

test('logins are hidden, and what starts with Windows, PowerShell or a host is protected', async () => {
  const { put, at, aim, env } = windowsChild({ workspace: '.' })
  env.Path = `"${at('my tools')}";${env.Path}`
  const packaged = 'AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming'
  const hidden = [
    'AppData/Roaming/GitHub CLI/hosts.yml',
    'AppData/Roaming/gcloud/credentials.db',
    'AppData/Roaming/Code/User/mcp.json',
    'AppData/Roaming/Mozilla/Firefox/Profiles/a/logins.json',
    'AppData/Roaming/Microsoft/Windows/PowerShell/PSReadLine/ConsoleHost_history.txt',
    'AppData/Local/Microsoft/Edge/User Data/Default/History',
    'AppData/Local/subagent-mcp/run/secret',
    '.subagent-mcp/workspaces/a/catalog.json',
    `${packaged}/GitHub CLI/hosts.yml`,
    `${packaged}/Claude/claude_desktop_config.json`,
  ]
  const guarded = [
    'Documents/PowerShell/Modules/a/a.psm1',
    'OneDrive - Firma/Dokumente/PowerShell/Microsoft.PowerShell_profile.ps1',
    'OneDrive/Documents/WindowsPowerShell/profile.ps1',
    'AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup/a.cmd',
    'AppData/Roaming/Claude/Claude Extensions/a/server.js',
    'AppData/Roaming/npm/codex.cmd',
    'MY TOOLS/git.cmd',
  ]

  for (const path of hidden) {
    put(path)
    expect(await aim('read_file', path.toLowerCase()), path).toMatch(/^You may not read/)
  }
  for (const path of guarded) expect(await aim('write_file', path), path).toMatch(/^You may not write/)
  expect(await aim('write_file', 'scripts/PowerShell/build.ps1')).toMatch(/^Created/)
})

test('no spelling gets past a guard, or makes a file that other programs cannot open', async () => {
  const { put, at, aim, scope } = windowsChild({ workspace: '.' })
  for (const name of ['.ssh/id', '.git/config', '.npmrc']) put(name)
  const before = readdirSync(scope.cwd, { recursive: true })
  const hidden = ['.SSH\\id', '.ssh.\\id', '.ssh \\id', '.npmrc::$DATA', '.ssh::$INDEX_ALLOCATION\\id', 'C:.npmrc']
  const prefixed = [
    `\\\\?\\${at('.npmrc')}`,
    `\\\\.\\${at('.npmrc')}`,
    `\\??\\${at('.npmrc')}`,
    inGitBash(at('.npmrc')),
  ]

  for (const path of [...hidden, ...prefixed, 'CON']) {
    expect(await aim('read_file', path), path).toMatch(/^You may not read/)
    await expect(readAttachment({ ...scope, path, maxBytes: 100, anywhere: true }), path).rejects.toThrow(/^UNAUTH/)
  }
  for (const path of ['.GIT\\config', '.git.\\config', 'nul', 'sub\\COM1.txt', 'a.txt:stream', 'a:b.txt', 'name.'])
    expect(await aim('write_file', path), path).toMatch(/^You may not write/)
  expect(readdirSync(scope.cwd, { recursive: true })).toEqual(before)
})

test('a short name is guarded like the long one, in a landing too', async () => {
  const { put, at, aim, scope, env } = windowsChild({ workspace: '.' })
  for (const name of ['.ssh/id', '.mcp.json']) put(name)
  const listing = execFileSync(env.ComSpec as string, ['/c', 'dir /x /a'], { cwd: scope.cwd, encoding: 'utf8' })
  // A volume may have short names turned off.
  const [ssh, mcp] = ['.ssh', '.mcp.json'].map((name) => new RegExp(`(\\S*~\\S*) +${name}`).exec(listing)?.[1] ?? name)

  expect(await aim('read_file', `${ssh}\\id`)).toContain('it belongs to a credential store')
  expect(await aim('write_file', `${ssh}\\new`)).toContain('it belongs to a credential store')
  expect(await aim('write_file', `${mcp}`)).toContain('.mcp.json is configuration')
  expect(policyOf(scope).firstUnwritable([at(mcp)])?.why).toContain('.mcp.json is configuration')
})

test('nothing looks at a network share that a model or a repository names', async () => {
  const { put, at, aim, scope } = windowsChild()
  put('CLAUDE.md', 'See @//localhost/no-such-share/a.md')
  // Wine makes no links, and Windows only with a privilege.
  intercept('lstatSync', (real, path, ...rest) =>
    path === at('link') ? { isSymbolicLink: () => true } : real(path, ...rest),
  )
  intercept('readlinkSync', (real, path) => (path === at('link') ? SHARE : real(path)))
  const looks: string[] = []
  for (const name of ['existsSync', 'lstatSync', 'statSync', 'readdirSync', 'openSync'] as const) {
    intercept(name, (real, path: string, ...rest) => {
      if (!String(path).includes('no-such-share')) return real(path, ...rest)
      looks.push(`${name} ${path}`)
      throw systemError('ENOENT')
    })
  }
  const refusal = `it is on the network share ${SHARE}, which was not contacted`

  for (const path of [`${SHARE}\\a`, '//localhost/no-such-share/a', `\\\\?\\UNC${SHARE.slice(1)}\\a`, 'link/a']) {
    for (const tool of ['read_file', 'write_file', 'edit_file', 'glob', 'grep'])
      expect(await aim(tool, path), `${tool} ${path}`).toContain(refusal)
    await expect(readAttachment({ ...scope, path, maxBytes: 100, anywhere: true })).rejects.toThrow(refusal)
    expect(() => grantable(scope, { write: path })).toThrow(refusal)
    expect(() => grantCwd({ context: scope.context }, path, 'read-only')).toThrow(refusal)
  }
  const reader = new Reader(scope, projectOf(scope))
  await findIn(reader, scope.cwd)
  expect(reader.notes).toEqual([expect.stringContaining(refusal)])
  expect(looks).toEqual([])
})

test('a file that is open is edited in place, unless it is locked or has another name', async () => {
  const { put, at, aim, scope } = windowsChild()
  for (const name of ['open.txt', 'locked.txt', '../outside.txt']) put(name)
  linkSync(at('../outside.txt'), at('linked.txt'))
  const releases = [hold(at('open.txt')), hold(at('linked.txt')), hold(at('locked.txt'), EXCLUSIVE)]

  const results = await Promise.all(['open.txt', 'linked.txt', 'locked.txt'].map((path) => aim('edit_file', path)))

  const inUse = expect.stringMatching(/^Another program has the file open/)
  expect(results).toEqual(['Edited open.txt in 1 place.', inUse, inUse])
  for (const release of releases) release()
  expect(['open.txt', '../outside.txt'].map((name) => readFileSync(at(name), 'utf8'))).toEqual(['x\n', 'needle\n'])
  expect(readdirSync(scope.cwd).sort()).toEqual(['linked.txt', 'locked.txt', 'open.txt'])
})

test('an edit that had to wait keeps what the other program saved meanwhile', async () => {
  const { put, at, aim, scope } = windowsChild()
  put('a.txt')
  const rename = vi.spyOn(fs, 'rename').mockImplementationOnce(async () => {
    appendFileSync(at('a.txt'), 'saved\n')
    throw systemError('EPERM')
  })
  syncBuiltinESMExports()
  onTestFinished(() => {
    rename.mockRestore()
    syncBuiltinESMExports()
  })

  expect(await aim('edit_file', 'a.txt')).toMatch(/^Another program changed the file/)
  expect([readdirSync(scope.cwd), readFileSync(at('a.txt'), 'utf8')]).toEqual([['a.txt'], 'needle\nsaved\n'])
})

test('a rename and a removal outlast a program that holds the file for a moment', () => {
  const { put, at, scope } = windowsChild()
  const changes = { renameSync: () => busy.renameSync(at('a'), at('b')), rmSync: () => busy.rmSync(at('b')) }
  for (const name of ['a', 'b']) put(name)
  let refusals = 0

  for (const name of ['renameSync', 'rmSync'] as const) {
    const release = hold(at('b'), EXCLUSIVE)
    const restore = intercept(name, (real, ...args) => {
      try {
        return real(...args)
      } catch (error) {
        refusals++
        release()
        throw error
      }
    })
    changes[name]()
    restore()
  }
  expect([refusals, readdirSync(scope.cwd)]).toEqual([2, []])
})

test("a folder of the system or of an app is no workspace, and a project's spellings are one", async () => {
  const { put, at, env, home, scope } = windowsChild()
  const apps = ['AppData/Local/Programs/Cursor', 'AppData/Roaming/Claude/Claude Extensions/a', 'portable']
  for (const app of apps) put(join(home, app, app === 'portable' ? 'resources.pak' : 'file'))
  const scratch = join(locationsOf(env).dataDir, 'scratch')

  for (const cwd of ['c:\\WINDOWS\\system32', 'C:\\Program Files', 'C:\\', ...apps.map((app) => join(home, app))])
    expect((await findWorkspace(env, cwd)).workspace, cwd).toBe(scratch)
  for (const path of [withSmallDrive(scope.cwd), scope.cwd.toUpperCase(), inGitBash(scope.cwd), `${at('.')}"`]) {
    expect((await findWorkspace({ ...env, SUBAGENT_WORKSPACE: path }, 'C:\\')).workspace, path).toBe(scope.cwd)
    expect(entriesFor(scope.cwd, entriesOf({ workspaces: { [path]: {} } }, home)), path).toHaveLength(1)
  }
  const roots = async () => [withSmallDrive(scope.cwd)]
  expect((await findWorkspace(env, 'C:\\Windows', roots)).workspace).toBe(scope.cwd)
})

function packagedDesktop() {
  const { home, env, scope } = windowsChild()
  const cache = join(home, 'AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache')
  const make = (...parts: string[]) => void mkdirSync(join(...parts), { recursive: true })
  return { home, env, cache, make, context: scope.context }
}

test("the data directory is one that Claude Desktop's package shares, and agents stay where they are", () => {
  const { home, env, cache, make } = packagedDesktop()
  const [usual, hidden] = [join(home, 'AppData/Local/subagent-mcp'), join(cache, 'Local/subagent-mcp')]
  const dataDir = () => locationsOf(env).dataDir

  expect(dataDir()).toBe(usual)
  make(cache)
  expect(dataDir()).toBe(join(home, '.subagent-mcp'))
  make(hidden, 'workspaces')
  expect(dataDir()).toBe(hidden)
  make(usual, 'workspaces')
  expect(dataDir()).toBe(usual)
  // As the app sees it: the private folder covers the other.
  const restore = intercept('statSync', (real, path: string, ...rest) => real(path.replace(usual, hidden), ...rest))
  expect(dataDir()).toBe(hidden)
  restore()
  rmSync(hidden, { recursive: true })
  expect(dataDir()).toBe(usual)
})

test('installing or removing Claude Desktop moves no data directory that is in use', () => {
  const { home, env, cache, make } = packagedDesktop()
  const [usual, inHome] = [join(home, 'AppData/Local/subagent-mcp'), join(home, '.subagent-mcp')]

  make(usual, 'claude-sdk')
  make(cache)
  expect(locationsOf(env).dataDir).toBe(usual)
  renameSync(usual, inHome)
  rmSync(dirname(cache), { recursive: true })
  expect(locationsOf(env).dataDir).toBe(inHome)
})

test('doctor names agents in another place, and those that would go with Claude Desktop', async () => {
  const { home, env, cache, make, context } = packagedDesktop()
  const [usual, hidden] = [join(home, 'AppData/Local/subagent-mcp'), join(cache, 'Local/subagent-mcp')]
  const check = () => checkDataDirectory({ ...context, dataDir: locationsOf(env).dataDir })

  make(hidden, 'workspaces')
  expect(await check()).toEqual({ status: 'warning', message: expect.stringContaining('is uninstalled or reset') })
  make(usual, 'workspaces')
  expect(await check()).toEqual({ status: 'warning', message: expect.stringContaining(`${hidden} holds other agents`) })
  rmSync(hidden, { recursive: true })
  expect(await check()).toMatchObject({ status: 'ok' })
})

test('setup writes the file that the packaged Claude Desktop reads, and covers none of its servers', () => {
  const { home, env, cache, make } = packagedDesktop()
  const serverCommand = { node: process.execPath, server: 'C:\\subagent-mcp\\dist\\server.js' }
  const setUp = () => runSetup({ host: hostNamed('claude-desktop'), serverCommand, env, cwd: home }, {}, true)
  const [hidden, usual] = [join(cache, 'Roaming'), env.APPDATA].map((folder) =>
    join(folder as string, 'Claude/claude_desktop_config.json'),
  ) as [string, string]
  make(dirname(hidden))
  make(dirname(usual))

  expect(setUp().files).toMatchObject([{ path: hidden, status: 'written' }])
  renameSync(hidden, usual)
  expect(setUp().files).toMatchObject([{ path: usual, status: 'unchanged' }])
  writeFileSync(hidden, '{"preferences":{}}')
  hold(hidden)
  expect(setUp()).toMatchObject({
    files: [{ path: hidden, status: 'written' }],
    notes: expect.arrayContaining([expect.stringContaining(`and not ${usual}`)]),
  })
  expect(Object.keys(JSON.parse(readFileSync(hidden, 'utf8')))).toEqual(['preferences', 'mcpServers'])
})

test("an advised command's path is quoted for the shells of Windows", () => {
  expect(["C:\\O'Neil\\a b", "C:\\$a's", 'C:\\'].map(typedQuote)).toEqual([
    `"C:\\O'Neil\\a b"`,
    "'C:\\$a''s'",
    "'C:\\'",
  ])
})
