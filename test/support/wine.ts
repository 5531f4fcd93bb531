// Run before each test file on Windows.

import { Socket } from 'node:net'
import { WINE } from './system.ts'

// Wine 8 lacks the socket option for it, which fails each connection of `fetch`.
if (WINE) {
  Socket.prototype.setKeepAlive = function (this: Socket) {
    return this
  }
}
