import { errnoIn } from './errno.ts'

/** Also true of a process that we may not signal. */
export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return errnoIn(error) === 'EPERM'
  }
}
