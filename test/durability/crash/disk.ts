// A real file system that can be filled: a tmpfs, in a mount namespace that ends with the soak.

import { execFileSync, spawnSync } from 'node:child_process'
import { appendFileSync, cpSync, lstatSync, mkdirSync, renameSync, rmdirSync, rmSync, statfsSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { errnoOf } from '../../../src/runtime/contract/errors.ts'

const INSIDE = 'SUBAGENT_SOAK_MOUNTS'
const MB = 1024 * 1024
const ROOMY = `size=${1024 * MB}`

export const canMount = () => process.env[INSIDE] !== undefined

/** Runs this program with `args` where it can mount, and returns its exit code. Undefined if the OS does not allow that. */
export function rerunWithMounts(args: string[]) {
  const unshare = ['--mount', ...(process.getuid?.() === 0 ? [] : ['--map-root-user'])]
  if (spawnSync('unshare', [...unshare, 'mount', '-t', 'tmpfs', 'soak', tmpdir()]).status !== 0) return undefined
  const again = [process.execPath, ...process.execArgv, process.argv[1], ...args]
  const env = { ...process.env, [INSIDE]: '1' }
  return spawnSync('unshare', [...unshare, ...again], { stdio: 'inherit', env }).status ?? 1
}

export function mountDisk(folder: string) {
  const filler = join(folder, 'filler')
  const remount = (size: string) => execFileSync('mount', ['-o', `remount,${size}`, folder])
  mkdirSync(folder)
  execFileSync('mount', ['-t', 'tmpfs', '-o', `${ROOMY},mode=700`, 'soak', folder])
  return {
    fill() {
      const { blocks, bfree, bsize } = statfsSync(folder)
      // It cannot shrink below what is in use, which is still growing.
      remount(`size=${(blocks - bfree) * bsize + 32 * MB}`)
      try {
        for (;;) appendFileSync(filler, Buffer.alloc(MB))
      } catch (error) {
        if (errnoOf(error) !== 'ENOSPC') throw error
      }
    },
    free() {
      remount(ROOMY)
      rmSync(filler)
    },
    /** With `keep`, its files stay at the same path. */
    unmount(keep: boolean) {
      const copy = `${folder}.kept`
      if (keep) cpSync(folder, copy, { recursive: true, filter: (path) => !lstatSync(path).isSocket() })
      execFileSync('umount', ['--lazy', folder])
      rmdirSync(folder)
      if (keep) renameSync(copy, folder)
    },
  }
}

export type Disk = ReturnType<typeof mountDisk>

/** The OS's words for it, as Node, git and a shell pass them on. */
export const isDiskFull = (text: string) => /ENOSPC|No space left on device/i.test(text)
