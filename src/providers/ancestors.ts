import { dirname } from 'node:path'

/** `folder` and every folder above it, nearest first, up to the root of the file system. */
export function withAncestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...withAncestors(dirname(folder))]
}
