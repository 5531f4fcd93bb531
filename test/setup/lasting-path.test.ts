import { mkdirSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { notesOnPaths, serverCommandOf } from '../../src/cli/setup/lasting-path.ts'
import { machine } from './machine.ts'

/** `file` in the folder `real`, to which `link` leads. Returns both paths of the file. */
function installed(real: string, link: string, file = 'bin/node') {
  const { home, put } = machine('cursor')
  put('', join(home, real, file))
  mkdirSync(dirname(join(home, link)), { recursive: true })
  symlinkSync(join(home, real), join(home, link), 'junction')
  return { real: join(home, real, file), link: join(home, link, file), put }
}

test.each([
  ['Homebrew', 'Cellar/node@22/22.1.0_1', 'opt/node@22'],
  ['Scoop', 'scoop/apps/nodejs-lts/22.1.0', 'scoop/apps/nodejs-lts/current'],
  ['Snap', 'snap/node/1234', 'snap/node/current'],
  ['mise', 'mise/installs/node/22.1.0', 'mise/installs/node/22'],
  ['pnpm', 'global/5/.pnpm/subagent-mcp@1.0.0/node_modules/subagent-mcp', 'global/5/node_modules/subagent-mcp'],
])('an entry outlasts an upgrade by %s', (_, version, current) => {
  const { real, link, put } = installed(version, current)
  expect(serverCommandOf(real, real)).toEqual({ node: link, server: link })

  const unlinked = put('', real.replace(/\d(?=(_1)?[\\/](bin|node_modules)[\\/])/, '9'))
  expect(serverCommandOf(unlinked, unlinked).node).toBe(unlinked)
})

test('an entry outlasts the shell for which fnm made a link, and setup says what would end it', () => {
  const { real, link } = installed('fnm/node-versions/v22.1.0/installation', 'fnm_multishells/12_34')
  const command = serverCommandOf('/server.js', link)

  expect(command.node).toBe(real)
  expect(notesOnPaths(command)).toEqual([expect.stringContaining('If you remove it from fnm, run setup again')])
})
