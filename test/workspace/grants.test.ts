import { existsSync, mkdirSync, renameSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { grantable } from '../../src/providers/grantable.ts'
import { aimedAt, makeChild } from './child.ts'

it('shows a folder as the real path that would be granted', () => {
  const child = makeChild()
  child.put('../other/file')
  child.link('out', '../other')
  child.link('dangling', '../other/new')
  for (const write of ['../other', '~/other/', 'out', 'out/../other/.', `${child.home}//other`])
    expect(grantable(child.scope, { write })).toEqual({ write: child.at('../other') })
  for (const write of ['dangling', 'out/new'])
    expect(grantable(child.scope, { write })).toEqual({ write: child.at('../other/new') })
  expect(existsSync(child.at('../other/new'))).toBe(false)
})

it('has nothing to ask for what the child has already', () => {
  const { scope } = makeChild({
    writableRoots: ['shared'],
    granted: ['other'],
    allowedDomains: ['*.a.test', 'b.test:80'],
  })
  scope.grants.domains.push('c.test')
  for (const write of ['.', 'src/new', '~/shared', '~/other/deep']) expect(grantable(scope, { write })).toBeUndefined()
  for (const domain of ['x.a.test', 'b.test:80', 'C.test:8080']) expect(grantable(scope, { domain })).toBeUndefined()
  for (const domain of ['a.test', 'b.test', 'x.c.test']) expect(grantable(scope, { domain })).toEqual({ domain })
  expect(grantable({ ...scope, sandbox: 'read-only' }, { write: '.' })).toEqual({ write: scope.cwd })
  expect(grantable({ ...scope, sandbox: 'full-access' }, { write: '~/.ssh' })).toBeUndefined()
})

it('refuses a folder that no grant opens, or that a person could misread, and says why', () => {
  const child = makeChild({ programs: ['bin'] })
  for (const path of ['../other/file', '../.ssh/id', '../repo/.git/HEAD']) child.put(path)
  child.put('../repo/.git/config', '[core]\nhooksPath = scripts/hooks\n')
  child.link('keys', '../.ssh')
  child.link('loop', 'loop')
  const refusals = {
    keys: /UNAUTHORIZED.*credential store/,
    '~/.ssh/id': /UNAUTHORIZED.*credential store/,
    '~/data/logs': /UNAUTHORIZED.*data directory/,
    '~/repo/.git/hooks': /UNAUTHORIZED.*\.git is configuration/,
    '~/repo/scripts/hooks': /UNAUTHORIZED.*the hooks/,
    '.claude': /UNAUTHORIZED.*\.claude is configuration/,
    '~/.config/systemd/user': /UNAUTHORIZED.*login/,
    '~/bin': /UNAUTHORIZED.*PATH/,
    [tmpdir()]: /UNAUTHORIZED.*private files/,
    '/tmp/subagent-shell-abc123/tmp': /UNAUTHORIZED.*private files/,
    '/tmp/subagent-shell-4312-abc123/tmp': /UNAUTHORIZED.*private files/,
    '/': /belongs to the system/,
    '/dev/shm': /belongs to the system/,
    '~/other/file': /is a file.*Ask for ".*\/other"/,
    '~/other/file/below': /file" is a file/,
    '~/other/*': /pattern/,
    '~root/x': /not expanded/,
    '$HOME/x': /not expanded/,
    ' ': /not a path/,
    loop: /ELOOP/,
    '~/a\nb': /a\\u000ab.*invisible/,
    '~/a\u202eb': /a\\u202eb.*invisible/,
  }
  for (const [write, why] of Object.entries(refusals))
    expect(() => grantable(child.scope, { write }), write).toThrow(why)
})

it('grants one host, under its normal name', () => {
  const { scope } = makeChild()
  const names = {
    ' Example.COM. ': 'example.com',
    'https://example.com/a/b?c=d@e': 'example.com',
    'example.com/path': 'example.com',
    'http://example.com:8080/': 'example.com:8080',
    'example.com:443': 'example.com:443',
    'ex\u0430mple.com': 'xn--exmple-4nf.com',
    '0x7f.1:5432': '127.0.0.1:5432',
    '0:0:0:0:0:0:0:1': '[::1]',
    'http://[::1]:3000': '[::1]:3000',
  }
  for (const [domain, name] of Object.entries(names)) expect(grantable(scope, { domain })).toEqual({ domain: name })
  const refusals = {
    '*': /pattern/,
    '*.example.com': /pattern/,
    'https://good.test:secret@evil.test': /^(?!.*secret).*login/,
    'a.test b.test': /not a host/,
    'a.test,b.test': /not a host/,
    'a.test\\b.test': /not a host/,
    'a.test:0': /not a host/,
    '.example.com': /not a host/,
    '10.0.0.0/8': /not a host/,
    '': /not a host/,
    '169.254.1.1': /UNAUTHORIZED.*link-local/,
    '0.0.0.0': /UNAUTHORIZED/,
  }
  for (const [domain, why] of Object.entries(refusals)) expect(() => grantable(scope, { domain }), domain).toThrow(why)
})

it('keeps what is hidden or protected in a granted folder closed', async () => {
  const child = makeChild({ granted: ['.'] })
  const closed = [
    '~/.bashrc',
    '~/.config/autostart/a.desktop',
    '~/.ssh/config',
    '~/data/x',
    '~/settings.json',
    '~/repo/.git/config',
    '~/moved/config.toml',
  ]
  for (const path of closed)
    expect((await child.call('write_file', aimedAt('write_file', path))).text).toMatch(/may not/)
  expect((await child.call('read_file', { path: '~/.ssh/config' })).text).toMatch(/credential store/)
  for (const tool of ['write_file', 'read_file'])
    expect((await child.call(tool, aimedAt(tool, '~/repo/file'))).isError).toBeUndefined()
})

it('lets a read-only child write in its granted folder alone', async () => {
  const child = makeChild({ sandbox: 'read-only', granted: ['project/docs'], writableRoots: ['shared'] })
  const write = async (path) => (await child.call('write_file', aimedAt('write_file', path))).text
  expect(await write('docs/a.md')).toMatch(/^Created/)
  for (const path of ['a.md', 'docs-two/a.md', '~/shared/a'])
    expect(await write(path)).toMatch(/read-only but for.*docs/)
})

it('does not follow a link that takes the place of a granted folder, or of one above it', async () => {
  const child = makeChild({ granted: ['one', 'two/deep'] })
  for (const path of ['../one/file', '../two/deep/file', '../private/deep/file']) child.put(path)
  for (const name of ['one', 'two']) {
    renameSync(child.at(`../${name}`), child.at(`../${name}-old`))
    child.link(`../${name}`, 'private')
  }
  for (const path of ['../one/deep/file', '../two/deep/file', '../private/deep/file'])
    for (const tool of ['write_file', 'read_file'])
      expect((await child.call(tool, aimedAt(tool, path))).text).toMatch(/may not/)
  expect(grantable(child.scope, { write: '~/one' })).toEqual({ write: join(child.home, 'private') })
})

it('points to request_access only where a grant would help', async () => {
  const child = makeChild({ mayAsk: true })
  mkdirSync(child.at('../other'))
  const write = async (path) => (await child.call('write_file', aimedAt('write_file', path))).text
  expect(await write('~/other/a')).toContain('request_access')
  for (const path of ['~/other/.git/config', '~/.ssh/a', '.mcp.json'])
    expect(await write(path)).not.toContain('request_access')
})
