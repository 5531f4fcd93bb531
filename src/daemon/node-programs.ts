// Which programs may be a Node that can run the bin.
import { existsSync } from 'node:fs'
import { basename, delimiter, isAbsolute, join } from 'node:path'

export function isNamedNode(program: string): boolean {
  return /^node(js)?[-\d.]*(\.exe)?$/i.test(basename(program))
}

function nodesOnPath(): string[] {
  const name = process.platform === 'win32' ? 'node.exe' : 'node'
  // npx puts the workspace's own programs on the PATH, and a repository is not trusted.
  const isTrusted = (folder: string): boolean => isAbsolute(folder) && !folder.split(/[\\/]/).includes('node_modules')
  const folders = (process.env.PATH ?? '').split(delimiter).filter(isTrusted)
  return folders.map((folder) => join(folder, name)).filter((program) => existsSync(program))
}

/** In the order to try. An `execPath` of another name comes last, since an application may open a window. */
export function* nodePrograms(): Generator<string> {
  const own = process.execPath
  if (isNamedNode(own)) yield own
  yield* new Set(nodesOnPath().filter((program) => program !== own))
  if (!isNamedNode(own) && !process.versions.electron) yield own
}
