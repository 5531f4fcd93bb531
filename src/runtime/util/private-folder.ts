import { mkdirSync, statSync } from 'node:fs'

/** Makes a folder for code that we run. False if `parent` is missing, or if anyone else could change what is in it. */
export function makePrivateFolder(parent: string, folder: string): boolean {
  try {
    if (!onlyWeCanWrite(parent)) return false
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    return onlyWeCanWrite(folder)
  } catch {
    // The first call makes a missing data directory, or says what is wrong with it.
    return false
  }
}

function onlyWeCanWrite(folder: string): boolean {
  const { uid, mode } = statSync(folder)
  // Windows shows neither; there the default data directory is the user's own.
  return process.platform === 'win32' || (uid === process.getuid?.() && (mode & 0o022) === 0)
}
