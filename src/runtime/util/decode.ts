import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'

/** A file that a person saved: UTF-8, or what its byte-order mark says. */
export function decode(bytes: Uint8Array): string {
  return legacyHookDecode(bytes)
}
