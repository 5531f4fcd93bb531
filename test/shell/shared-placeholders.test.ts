import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { holdPlaceholders } from '../../src/providers/in-process/shell/placeholders.ts'
import { createRepository } from '../support/repository.ts'
import { createWorld } from '../support/world.ts'

test('a placeholder stays until the last command that needs it has ended, in whichever root it lies', async () => {
  const world = await createWorld()
  createRepository(world)
  const context = await contextSource({ env: world.env, cwd: world.workspace })()
  const [own, shared] = [join(world.workspace, '.mcp.json'), join(world.home, '.vscode')]
  // The first asks git about its own root, and the second makes the shared placeholder meanwhile.
  const [first, second] = await Promise.all([
    holdPlaceholders([world.workspace, world.home], [own, shared], context),
    holdPlaceholders([world.home], [shared], context),
  ])

  await second()
  expect(existsSync(shared)).toBe(true)
  await first()
  expect([own, shared].filter(existsSync)).toEqual([])
})
