// Wine 8 lacks the socket option for this, which fails each connection of `fetch`.
import { Socket } from 'node:net'

Socket.prototype.setKeepAlive = function () {
  return this
}

/** So that a runtime can load this file as a plugin. */
export default () => {}
