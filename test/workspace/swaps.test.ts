import { readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { expect, it, vi } from 'vitest'
import { commons } from '../../src/runtime/util/commons.ts'
import { CAN_PIN, pinned } from '../../src/providers/in-process/workspace/pinned.ts'
import * as search from '../../src/providers/in-process/workspace/ripgrep.ts'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { gate } from '../support/gate.ts'
import { aimedAt, makeChild } from './child.ts'

/** A child whose folder `sub` a command can swap for a link to `outside`, and back. */
function swappable() {
  const child = makeChild()
  child.put('sub/a', 'needle inside\n')
  child.put('../outside/a', 'needle outside\n')
  return {
    ...child,
    swap() {
      renameSync(child.at('sub'), child.at('.moved'))
      child.link('sub', '../outside')
    },
    swapBack() {
      rmSync(child.at('sub'))
      renameSync(child.at('.moved'), child.at('sub'))
    },
  }
}

it.each([
  ['write_file', 'sub/new'],
  ['write_file', 'sub/deep/new'],
  ['edit_file', 'sub/a'],
])('%s does not follow a link that is swapped into %s after the check', async (tool, path) => {
  const child = swappable()
  const held = gate()
  void commons.exclusively(child.at(path), () => held.pass())
  const checked = deferred()
  Object.assign(child.scope, { touched: () => checked.resolve() })
  const result = child.call(tool, aimedAt(tool, path))
  await checked.promise
  child.swap()
  held.open()

  expect(await result).toEqual({ isError: true, text: expect.stringContaining('became a link') })
  expect(readdirSync(child.at('../outside'))).toEqual(['a'])
  expect(child.facts).toEqual([])
})

it('keeps to the folder that it has opened, where the system can', async () => {
  const child = swappable()
  await pinned(child.at('sub/new'), { create: false }, async (path) => {
    child.swap()
    writeFileSync(path, 'x')
  })
  expect(readdirSync(child.at(CAN_PIN ? '.moved' : '../outside'))).toEqual(['a', 'new'])
})

it('shows no line that a search found through a link that came and went, where the system can', async () => {
  const child = swappable()
  const { ripgrep } = search
  vi.spyOn(search, 'ripgrep').mockImplementationOnce(async function* (given, call) {
    const lines: string[] = []
    child.swap()
    for await (const line of ripgrep(given, call)) lines.push(line)
    child.swapBack()
    yield* lines
  })
  const { text } = await child.call('grep', { pattern: 'needle', path: 'sub' })
  expect(text).toBe(`sub/a:1:needle ${CAN_PIN ? 'inside' : 'outside'}`)
})
