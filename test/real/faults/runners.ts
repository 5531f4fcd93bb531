import { readdirSync, readFileSync } from 'node:fs'
import type { World } from '../../support/world.ts'

/** A command that runs a server with a umask of its own, and so with other rights than the runtime's. */
export const withUmask = (mask: string) => ['/bin/sh', '-c', `umask ${mask}; exec "$@"`, 'sh']

/** A command that runs a server where only its workspace and the data directory can be written. */
export const jail = ({ workspace, dataDir }: World, ...more: string[]) => [
  ...['bwrap', '--ro-bind', '/', '/', '--dev', '/dev', '--bind', '/proc', '/proc', ...more],
  ...[workspace, dataDir].flatMap((folder) => ['--bind', folder, folder]),
]

export function runnersOf({ dataDir }: World) {
  const isRunner = (pid: string) => {
    try {
      const args = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')
      return args.includes('--runner') && args.includes(dataDir) && !args.includes('-e')
    } catch {
      return false
    }
  }
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name) && isRunner(name))
    .map(Number)
}
