import fs from 'node:fs/promises'
import { patiently } from './shortage.ts'

/**
 * Node remembers for good that a module could not be opened, and our code loads on first use. The loader of Node 20
 * reads through this function, by URL, so a shortage is waited out here. Only for a process that is all ours.
 */
export function makeImportsPatient(): void {
  const { readFile } = fs
  const patient = (...args: Parameters<typeof readFile>): ReturnType<typeof readFile> =>
    args[0] instanceof URL ? patiently(() => readFile(...args), { patienceMs: Infinity }) : readFile(...args)
  Object.assign(fs, { readFile: patient })
}
