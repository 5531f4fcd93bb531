// Run before each test file on Windows.

import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { Socket } from 'node:net'
import { needs } from './needs.ts'
import { WINE } from './system.ts'

if (WINE) {
  // Wine 8 says that it made a link, and makes none.
  fs.symlinkSync = () => needs('symbolic links')
  fs.promises.symlink = async () => needs('symbolic links')
  syncBuiltinESMExports()

  // It lacks the socket option for this, which fails each connection of `fetch`.
  Socket.prototype.setKeepAlive = function (this: Socket) {
    return this
  }
}
