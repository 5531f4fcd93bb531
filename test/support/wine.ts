// Run before each test file on Windows.

import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { needs } from './needs.ts'
import { WINE } from './system.ts'

if (WINE) {
  // Wine 8 says that it made a link, and makes none.
  fs.symlinkSync = () => needs('symbolic links')
  fs.promises.symlink = async () => needs('symbolic links')
  syncBuiltinESMExports()
  await import('./no-keep-alive.js')
}
