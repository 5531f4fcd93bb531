import type { ChildProcess } from 'node:child_process'
import { accessSync, constants } from 'node:fs'
import { Socket } from 'node:net'
import { errorWith } from '../../runtime/util/errno.ts'

/** Kills one process tree, when told to or when our process dies. */
export interface Watcher {
  /** Present if it is a process of its own. */
  process?: ChildProcess
  /** The variable to put in the environment of the tree's root. Its descendants inherit it. */
  marker: Record<string, string>
  /** Names the tree's root. Without one, the tree is only the processes with the marker, and their descendants. */
  watch(root: ChildProcess): void
  /**
   * Makes it remember the tree's current processes. Once a parent exits, its children can no longer be traced through
   * it.
   */
  snapshot(): Promise<void>
  /** SIGTERM, then SIGKILL two seconds later, where there are signals. Resolves when the tree is gone. */
  end(): Promise<void>
  /** For a tree that is known to be gone. Ends only the watcher, unless it is already ending the tree. */
  dismiss(): Promise<void>
}

/** Sets whether a process and its pipes keep our own process from exiting. */
export function holdProcess(child: ChildProcess, isHeld: boolean): void {
  for (const handle of [child, ...child.stdio.filter((stream) => stream instanceof Socket)])
    handle[isHeld ? 'ref' : 'unref']()
}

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
