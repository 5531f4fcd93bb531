import { execFileSync } from 'node:child_process'
import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'

test("a child's commands use the worktree's dependencies, of which none is committed though none is ignored", async () => {
  needs('a POSIX shell')
  const command = 'echo child > lib/value; cat node_modules/lib/value; pytest; echo more > node_modules/more'
  const world = await createWorld({
    script: ({ results }) => results[0] ?? { calls: [{ name: 'shell', input: { command } }] },
  })
  const run = (script: string) => execFileSync('/bin/sh', ['-ec', script], { cwd: world.workspace, env: world.env })
  world.write('lib/value', 'parent')
  world.write('a.py', '')
  run('git init -q; git add -A; git -c user.name=u -c user.email=u@example.org commit -qm start; mkdir node_modules')
  symlinkSync(join(world.workspace, 'lib'), join(world.workspace, 'node_modules/lib'))
  world.write('env/pyvenv.cfg', '')
  world.write('env/bin/python', '#!/bin/sh\necho "$0"')
  world.write('env/bin/pytest', `#!${world.workspace}/env/bin/python\n`)
  run('chmod +x env/bin/*')
  const runtime = await world.runtime({ env: { PATH: `${world.workspace}/env/bin:/usr/bin:/bin` } })

  const { result } = await runtime.start({ prompt: 'Test it', worktree: true })

  expect(await result).toMatchObject({
    output: expect.stringMatching(/child\n.*\/worktrees\/.*\/env\/bin\/python/),
    changed_files: ['lib/value'],
  })
})
