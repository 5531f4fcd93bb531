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

test.for([
  [2, 'error: unable to write file src/a.ts\nfatal: Could not reset index file'],
  [2, "fatal: sha1 file '/r/.git/index.lock' write error. Out of diskspace"],
  [2, "fatal: update_ref failed for ref 'x': cannot update ref 'x': couldn't write '/r/.git/refs/heads/x.lock'"],
  [1, 'error: unable to write file .git/objects/ab/cdef: Permission denied'],
])('on a disk that was never seen full, git gets %i tries after %j', async ([tries, printed]) => {
  intercept('statfsSync', () => ({ blocks: 1e6, bavail: 1e6, bfree: 1e6, bsize: 4096, files: 0 }))
  const work = vi.fn(() => Promise.reject(new Error(printed)))

  await expect(despiteFullDisk({ folder: tmpdir() }, work)).rejects.toThrow(printed)
  expect(work).toHaveBeenCalledTimes(tries)
})
