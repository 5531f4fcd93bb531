import { tmpdir } from 'node:os'
import { expect, test, vi } from 'vitest'
import { despiteFullDisk } from '../../src/runtime/util/disk-room.ts'
import { intercept } from './support.ts'

test('work that fails with no errno is done again if the disk was full meanwhile, though it has room by now', async () => {
  let free = 0
  intercept('statfsSync', () => ({ blocks: 1e6, bavail: free, bfree: free, bsize: 4096, files: 0 }))
  const work = vi.fn(async () => {
    if (free > 0) return 'done'
    free = 1e6
    throw new Error('unable to write file')
  })

  expect(await despiteFullDisk({ folder: tmpdir() }, work)).toBe('done')
  expect(work).toHaveBeenCalledTimes(2)
})

test('a checkout that git could not write is tried once more, though the disk was never seen full', async () => {
  intercept('statfsSync', () => ({ blocks: 1e6, bavail: 1e6, bfree: 1e6, bsize: 4096, files: 0 }))
  const work = vi.fn(() => Promise.reject(new Error('error: unable to write file src/a.ts')))

  await expect(despiteFullDisk({ folder: tmpdir() }, work)).rejects.toThrow('src/a.ts')
  expect(work).toHaveBeenCalledTimes(2)
})
