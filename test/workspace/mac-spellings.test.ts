import { expect, onTestFinished, test } from 'vitest'
import { isNoProject } from '../../src/config/no-project.ts'
import { policyOf } from '../../src/providers/policy.ts'
import { WINDOWS } from '../support/system.ts'
import { makeChild } from './child.ts'

function asOnMac() {
  const { platform } = process
  Object.defineProperty(process, 'platform', { value: 'darwin' })
  onTestFinished(() => void Object.defineProperty(process, 'platform', { value: platform }))
}

test.skipIf(WINDOWS)("a login is hidden under each of macOS's names for it", () => {
  const { scope, at } = makeChild({ workspace: '.' })
  asOnMac()
  const policy = policyOf(scope)
  const spellings = ['.SSH/id', '.\u00dfh/id', '.npmrc/..namedfork/rsrc', 'Library/Application Support/Claude/Cookies']

  for (const path of [...spellings.map(at), `/System/Volumes/Data${at('.ssh/id')}`])
    expect(policy.whyHidden(path), path).toContain('a credential store')
  for (const path of ['/.vol/1/2', `/.nofollow${at('.ssh/id')}`])
    expect(policy.read(path), path).toMatchObject({ isUntouchable: true })
})

test.skipIf(WINDOWS)("an application's folder on macOS is no project", () => {
  const { scope, home, at } = makeChild()
  asOnMac()
  const folders = [
    '/Applications',
    '/Applications/Claude.app/Contents/MacOS',
    '/Applications/MAMP/htdocs',
    at('my.app'),
  ]

  expect(folders.map((folder) => isNoProject(folder, scope.context.env, home))).toEqual([true, true, false, false])
})

test('a key is found in a file that PowerShell wrote as UTF-16', async () => {
  const { put, call } = makeChild()
  const text = JSON.stringify({ mcpServers: { a: { env: { OPENAI_API_KEY: 'sk-dummy-key-for-tests-0123456789' } } } })
  put('.mcp.json', Buffer.from(`\ufeff${text}`, 'utf16le'))

  expect((await call('read_file', { path: '.mcp.json' })).text).toContain('appears to hold a key')
})
