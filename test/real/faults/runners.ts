import { readdirSync, readFileSync } from 'node:fs'
import type { BackEnd } from '../../contract/back-end.ts'
import type { World } from '../../support/world.ts'

/** A command that runs a server with a umask of its own, and so with other rights than the runtime's. */
export const withUmask = (mask: string) => ['/bin/sh', '-c', `umask ${mask}; exec "$@"`, 'sh']

/** A command that runs a server where only its workspace and the data directory can be written. */
export const jail = ({ workspace, dataDir }: World, ...more: string[]) => [
  ...'bwrap --ro-bind / / --dev /dev --bind /proc /proc'.split(' '),
  ...more,
  ...[workspace, dataDir].flatMap((folder) => ['--bind', folder, folder]),
]

/** The same back end in a runner, which a plugin that does nothing is enough to call for. */
export function inRunner(backEnd: BackEnd): BackEnd {
  const setUp = (world: World) => {
    const given = backEnd.setUp?.(world)
    const plugins = [world.write(`${world.home}/idle.mjs`, 'export default () => {}')]
    return { ...given, settings: { ...given?.settings, plugins } }
  }
  return { ...backEnd, setUp }
}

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
