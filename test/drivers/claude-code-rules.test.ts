import { join, relative } from 'node:path'
import { expect, test } from 'vitest'
import { DenyRules } from '../../src/providers/claude-code/rules.ts'
import { withheldBy } from '../../src/providers/claude-code/withheld.ts'
import { slashed } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

function rulesOf(deny: string[], project = '/project', home = '/home') {
  const file = {
    kind: 'project' as const,
    path: 'settings.json',
    content: { permissions: { deny } },
    anchors: [project],
  }
  return new DenyRules({ files: [file], folders: [project] }, home)
}

test('a path rule covers the files that a line of a .gitignore would', async () => {
  const world = await createWorld()
  for (const path of ['.env', '.env.local', 'web/.env', 'keys/a.PEM', 'web/keys/b.pem', 'a.txt', '../home/token'])
    world.write(path, 'x')
  const covered = async (rule: string) => {
    const rules = rulesOf([rule], world.workspace, join(world.root, 'home'))
    const { unreadable } = await withheldBy(rules, new AbortController().signal)
    return unreadable.map((path) => slashed(relative(world.workspace, path))).sort()
  }
  // Claude Code writes C:\Users as //c/Users.
  const workspace = slashed(world.workspace).replace(/^(\w):/, (_, drive) => `/${drive.toLowerCase()}`)

  expect(await covered('Read(.env)')).toEqual(['.env', 'web/.env'])
  expect(await covered('Read(/.env*)')).toEqual(['.env', '.env.local'])
  expect(await covered('Read(**/*.pem)')).toEqual(['keys/a.PEM', 'web/keys/b.pem'])
  expect(await covered('Read(./web/keys/**)')).toEqual(['web/keys'])
  expect(await covered('Read(~/token)')).toEqual(['../home/token'])
  expect(await covered(`Read(/${workspace}/[a-c].t?t)`)).toEqual(['a.txt'])
  expect(await covered('Edit(a.txt)')).toEqual([])
})

test.for([
  ['Bash(git push:*)', 'git push', true],
  ['Bash(git push *)', 'cd web && /usr/bin/git "push" origin', true],
  ['Bash(git push:*)', 'git pushed', false],
  ['Bash(git * main)', 'git checkout main; ls', true],
  ['Bash(npm test)', 'npm test', true],
  ['Bash(npm test)', 'npm test web', false],
  ['Bash(rm:*)', 'npm run format', false],
  ['Bash', 'ls', true],
] as const)('%s on "%s" refuses: %s', ([rule, command, isRefused]) => {
  expect(rulesOf([rule]).whyNoCommand(command) !== undefined).toBe(isRefused)
})
