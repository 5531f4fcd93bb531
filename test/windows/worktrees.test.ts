import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createRepository, writing } from '../support/repository.ts'
import { createWorld } from '../support/world.ts'

test('a child works in a worktree and lands, in a checkout with CRLF line ends and uncommitted work', async () => {
  const world = await createWorld({ script: writing, settings: { limits: { waitSeconds: 600 } } })
  const git = createRepository(world, { 'a.txt': 'first\n', 'mine.txt': 'mine\n' })
  const read = (path: string) => readFileSync(join(world.workspace, path), 'utf8')
  // Git for Windows installs with this setting.
  git('config', '--global', 'core.autocrlf', 'true')
  world.write('mine.txt', 'mine, changed\r\n')
  // A folder, which a clone copies from a path with a non-ASCII letter.
  world.write('.git/git-crypt/keys/default', 'dummy')
  const host = await world.server()

  const { agent_id, text } = await host.call('subagent', { prompt: 'write dóc/b.txt pelican', worktree: true })
  expect(text).toContain('land_agent')
  expect(git('status', '--porcelain')).toBe(' M mine.txt')

  const landed = await host.call('land_agent', { agent_id })
  expect(landed.structured, landed.text).toMatchObject({ landed: true, into: 'main', commit: git('rev-parse', 'HEAD') })
  expect(read('dóc/b.txt')).toBe('pelican\r\n')
  expect(git('show', 'HEAD:dóc/b.txt')).toBe('pelican')
  expect(git('status', '--porcelain')).toBe(' M mine.txt')

  expect(await world.cli(['rm', agent_id])).toMatchObject({ code: 0 })
  expect(world.logs()).toEqual([])
})
