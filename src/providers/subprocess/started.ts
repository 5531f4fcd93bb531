import type { ChildProcess } from 'node:child_process'
import { accessSync, constants } from 'node:fs'
import { errorWith } from '../../runtime/util/errno.ts'

/** Node tells only later why a program did not start. One that found no descriptors has not even got its pipes. */
export function checkPipes<Child extends ChildProcess>(child: Child): Child {
  if (child.pid !== undefined || child.stdio !== undefined) return child
  child.on('error', () => {})
  throw errorWith('EMFILE', `EMFILE: too many open files to start ${child.spawnfile}`)
}

/** For a helper that is named by its full path, and that the work after it must not go without. */
export function checkStarted<Child extends ChildProcess>(child: Child): Child {
  if (checkPipes(child).pid !== undefined) return child
  child.on('error', () => {})
  accessSync(child.spawnfile, constants.X_OK)
  throw errorWith('EAGAIN', `EAGAIN: too many processes to start ${child.spawnfile}`)
}
