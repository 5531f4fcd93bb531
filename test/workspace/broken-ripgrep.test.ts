import { chmodSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished, vi } from 'vitest'
import * as build from '../../src/runtime/util/build.ts'
import { makeChild } from './child.ts'

it.each([
  ['is empty', '', 0o700],
  ['ends at once as if nothing matched', '#!/bin/sh\nexit 1', 0o700],
  ['ends as if the pattern were wrong', '#!/bin/sh\necho no library >&2; exit 2', 0o700],
  ['may not be run', '#!/bin/sh', 0o600],
])('a ripgrep that %s is an error, and never a search with no match', async (_, content, mode) => {
  const { call, put, scope } = makeChild()
  put('rg', content)
  chmodSync(join(scope.cwd, 'rg'), mode)
  const program = vi.spyOn(build, 'nativeProgram').mockReturnValue(join(scope.cwd, 'rg'))
  onTestFinished(() => program.mockRestore())

  for (const tool of ['grep', 'glob']) {
    const text = expect.stringContaining('Ripgrep could not be started')
    expect(await call(tool, { pattern: 'rg' })).toMatchObject({ isError: true, text })
  }
})
