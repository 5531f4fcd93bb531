// What the soak does to a round. Each fault resolves when the next may come.

import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { RUNNER_ARGUMENT } from '../../../src/daemon/entry.ts'
import { logsSoFar, only, openLogs } from './logs.ts'
import { badPlugin, endlessStream, moveIn, PLUGINS } from './neighbour.ts'
import { freeze, processesOf, signal } from './processes.ts'
import type { Round } from './round.ts'

/** Longer than a short call waits for a silent runtime, and than a plugin may block. */
const LONG_PAUSE_MS = 12_000

interface Strike {
  round: Round
  /** Its place in the round. */
  count: number
  runtime: number
  /** The programs that the runtime is running are to die with it. */
  wholeGroup: boolean
  /** Draws a number below `bound`. */
  pick: (key: string, bound: number) => number
  /** To call straight after a process that did the work has died. */
  killed: () => void
}

/** May return which variant it was. */
type Fault = (strike: Strike) => Promise<string | void>

async function kill({ round, runtime, wholeGroup, killed }: Strike) {
  round.ending(runtime)
  // A runtime leads a process group of its own.
  signal([wholeGroup ? -runtime : runtime], 'SIGKILL')
  killed()
}

async function sigterm({ round, runtime }: Strike) {
  round.ending(runtime)
  signal([runtime], 'SIGTERM')
}

/** Its rounds give the host another umask than the runtime's, so that all work goes through a runner. */
async function runner({ round, killed }: Strike) {
  let runners: number[] = []
  await round.until(
    'a runner',
    () => {
      runners = processesOf(round.site.root).flatMap(({ pid, args }) => (args.includes(RUNNER_ARGUMENT) ? [pid] : []))
      return runners.length > 0
    },
    50,
  )
  signal(runners, 'SIGKILL')
  killed()
}

/** Ends the server. The next has the same keys, and makes no call at first. */
async function host({ round, pick }: Strike) {
  const how = pick('signal', 3) === 0 ? 'SIGTERM' : 'SIGKILL'
  await round.host.end(how)
  await round.host.start(() => setTimeout(pick('quiet', 800)))
  return how
}

/** As a power cut does, but for the page cache. The work must then go on before any host makes a call. */
async function everything({ round, runtime, killed }: Strike) {
  const hosts = [...round.hosts]
  const frozen = freeze(round.site.root)
  round.ending(runtime)
  const ended = hosts.map((each) => each.end('SIGKILL'))
  signal(frozen, 'SIGKILL')
  await Promise.all(ended)
  killed()
  const due = [...openLogs(round.site)].find(([, events]) =>
    /^(turn-started|tool-result)$/.test(events.at(-1)?.type ?? ''),
  )
  async function goesOnUnasked() {
    if (!due) return
    const [id, { length }] = due
    const since = () =>
      logsSoFar(round.site, (each) => each === id)
        .get(id)
        ?.slice(length) ?? []
    await round.until(`${id} to go on with no call`, () => only(since(), 'assistant', 'turn-ended').length > 0, 20)
  }
  await Promise.all(hosts.map((each) => each.start(each === round.host ? goesOnUnasked : undefined)))
  return due ? 'wentOnUnasked' : undefined
}

/** Rebuilds the install with new chunk names, in half of the cases after it was gone. A new runtime must take over. */
async function upgrade({ round, runtime, pick }: Strike) {
  const { install, site } = round
  const isDeleted = pick('deleted', 2) === 0
  if (isDeleted) {
    install?.remove()
    await setTimeout(200 + pick('gap', 1000))
  }
  install?.build()
  round.ending(runtime)
  if (pick('window', 2) === 0) {
    await round.host.end('SIGTERM')
    await round.host.start()
    await round.runtime()
  } else {
    // Another window brings the newer server, and the workload's stays as old as it was.
    const newer = round.hostIn(site.root, site.env)
    await newer.start()
    await newer.call('list_agents')
    await round.runtime()
    await round.dismiss(newer)
  }
  return isDeleted ? 'deleted' : 'rebuilt'
}

/** The runtime takes its place again, unless a server has launched another first. */
async function run({ round }: Strike) {
  round.mayEnd()
  try {
    rmSync(join(round.site.dataDir, 'run'), { recursive: true, force: true })
  } catch (error) {
    // The runtime was quicker than the end of the removal.
    if (error.code !== 'ENOTEMPTY') throw error
  }
}

async function pause({ round, runtime, pick }: Strike) {
  const who = (['runtime', 'runtime', 'server', 'all'] as const)[pick('who', 4)]
  const isLong = pick('long', 15) === 0
  await round.outages.during(async () => {
    const pids = who === 'all' ? freeze(round.site.root) : [who === 'server' ? round.host.pid : runtime]
    signal(pids, 'SIGSTOP')
    await setTimeout(isLong ? LONG_PAUSE_MS : 50 + pick('length', 1000))
    signal(pids, 'SIGCONT')
  })
  return isLong ? 'long' : undefined
}

/** Fills the data directory, a tmpfs. If the runtime is killed meanwhile, the next must start on the full disk. */
async function disk(strike: Strike) {
  const { round, pick } = strike
  const isKilled = pick('killed', 4) === 0
  await round.outages.during(async () => {
    round.disk?.fill()
    await setTimeout(200 + pick('length', 1000))
    if (isKilled) await kill(strike).then(() => setTimeout(1000))
    round.disk?.free()
  })
  return isKilled ? 'withKill' : undefined
}

/** A host in another workspace brings a bad plugin and an innocent child, and stays until it is found out. */
async function plugin({ round, count, pick }: Strike) {
  // The last two take seconds to be found out.
  const how = (['throws', 'throws', 'exits', 'exits', 'blocks', 'neverResolves'] as const)[pick('how', 6)]
  const path = join(round.site.root, `plugin-${count}.mjs`)
  await moveIn(round, `neighbour-${count}`, await badPlugin(path, PLUGINS[how](pick('delay', 600))))
  return how
}

/** A host in another workspace has a model whose answer never ends. */
async function stream({ round, count }: Strike) {
  await moveIn(round, `neighbour-${count}`, await endlessStream())
}

export const FAULTS = {
  kill,
  sigterm,
  runner,
  host,
  everything,
  upgrade,
  run,
  pause,
  disk,
  plugin,
  stream,
} satisfies Record<string, Fault>

export type Kind = keyof typeof FAULTS
