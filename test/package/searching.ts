import { execFile } from 'node:child_process'
import { resolve } from 'node:path'
import { promisify } from 'node:util'
import { createWorld } from '../support/world.ts'

export const CHECKOUT = resolve(import.meta.dirname, '../..')

export async function run(command: string, args: string[], options: { cwd: string; env?: object }) {
  const { stdout } = await promisify(execFile)(command, args, { maxBuffer: Infinity, ...options } as { cwd: string })
  return stdout.trim()
}

/** Its child needs the two programs that are not in the bundle: ripgrep and the sandbox. */
export async function worldThatSearches() {
  const calls = [
    { name: 'grep', input: { pattern: 'pelican' } },
    { name: 'shell', input: { command: 'echo $((6 * 7))' } },
  ]
  const world = await createWorld({ script: ({ results }) => (results.length > 0 ? results.join() : { calls }) })
  world.write('birds.txt', 'a pelican')
  return world
}

export const FOUND = /birds\.txt.*42/s
