import { rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { patchesByPath } from '../../src/runtime/git/patch.ts'
import { needs } from '../support/needs.ts'
import { createRepository } from '../support/repository.ts'
import { createWorld } from '../support/world.ts'

test.for(['true', 'false'])(
  'each file gets its own lines, whatever its name, with core.quotePath %s',
  async (quotes) => {
    needs('POSIX file names')
    const world = await createWorld()
    const git = createRepository(world, { link: 'a file\n', 'old é': '1\n2\n3\n4\n' })
    const names = ['a b/c b/d', 'line\nbreak', 'quote"é\\', 'é😀']
    for (const [index, name] of names.entries()) world.write(name, `${index}\rdiff --git a/x b/x\n`)
    for (const name of ['link', 'old é']) rmSync(join(world.workspace, name))
    symlinkSync('target', join(world.workspace, 'link'))
    world.write('new "é', '1\n2\n3\n4\n5\n')
    git('add', '-A')

    const patches = patchesByPath(git('-c', `core.quotePath=${quotes}`, 'diff', '--cached', '-M'))

    const changes = [...patches].map(([path, patch]) => [path, patch.match(/(?<=\n)[+-](?![+-])[^\n]*/g)])
    expect(Object.fromEntries(changes)).toEqual({
      ...Object.fromEntries(names.map((name, index) => [name, [`+${index}\rdiff --git a/x b/x`]])),
      link: ['-a file', '+target'],
      'new "é': ['+5'],
    })
  },
)
