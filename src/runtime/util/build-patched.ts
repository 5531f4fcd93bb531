// An install whose bundle was edited after it was built: Nix and Homebrew rewrite the bin's first line, say.

import { readFileSync } from 'node:fs'
import { join, posix } from 'node:path'
import { crc32 } from 'node:zlib'
import type { Build, Checksums } from './build.ts'

const CHUNKS = 'chunks/'
const IMPORT = /(?:from|import\(?)\s*"(\.\.?\/[^"]+\.js)"/g
/** The bundler ends each file with a statement or a comment, and a line break. */
const WHOLE = /[;}/]\r?\n$/

/** The build as its files are now. Throws if one of them, or one that they import, is missing or cut short. */
export function asPatched(build: Build): Build {
  const files: Checksums = {}
  const reached = new Set(Object.keys(build.files).filter((path) => !path.startsWith(CHUNKS)))
  for (const path of reached) {
    const file = join(build.folder, path)
    const bytes = readFileSync(file)
    const code = bytes.toString()
    if (!WHOLE.test(code.slice(-3))) throw new Error(`${file} is cut short`)
    files[path] = crc32(bytes)
    const imported = [...code.matchAll(IMPORT)].map(([, name = '']) => posix.join(posix.dirname(path), name))
    for (const chunk of imported.filter((each) => each.startsWith(CHUNKS))) reached.add(chunk)
  }
  return { ...build, files }
}
