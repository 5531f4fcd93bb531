import { gunzipSync } from 'node:zlib'

const BLOCK = 512
const MAX_BYTES = 100_000_000

/** The files of an npm package by their paths, such as `package/index.js`. Only paths of up to 100 bytes come out whole. */
export function filesInTarball(tarball: Uint8Array): Map<string, Buffer> {
  const tar = gunzipSync(tarball, { maxOutputLength: MAX_BYTES })
  const files = new Map<string, Buffer>()
  for (let at = 0; tar[at]; ) {
    const field = (from: number, length: number): string =>
      tar.toString('utf8', at + from, at + from + length).split('\0')[0] ?? ''
    const size = Math.max(0, Number.parseInt(field(124, 12), 8) || 0)
    if (['', '0'].includes(field(156, 1))) files.set(field(0, 100), tar.subarray(at + BLOCK, at + BLOCK + size))
    at += BLOCK + Math.ceil(size / BLOCK) * BLOCK
  }
  return files
}
