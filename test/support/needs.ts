import { TestRunner } from 'vitest'
import { WINDOWS, WINE } from './system.ts'

/** What a test may need, and whether this system has it. Linux has all of it. */
const HAS = {
  Linux: process.platform === 'linux',
  'an OS sandbox': !WINDOWS,
  'a POSIX shell': !WINDOWS,
  'POSIX signals': !WINDOWS,
  'POSIX modes': !WINDOWS,
  'POSIX file names': !WINDOWS,
  'Unix sockets': !WINDOWS,
  'syncs of folders': !WINDOWS,
  FIFOs: !WINDOWS,
  ps: !WINDOWS,
  // Windows has these, and Wine 8 does not.
  'symbolic links': !WINE,
  'deletion of open folders': !WINE,
}

/** Skips the running test, with the reason, on a system that lacks one of these. A fixture may call it too. */
export function needs(...features: (keyof typeof HAS)[]) {
  const lacking = features.find((feature) => !HAS[feature])
  if (lacking) TestRunner.getCurrentTest()?.context.skip(`needs ${lacking}`)
}
