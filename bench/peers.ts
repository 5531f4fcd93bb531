import { execFileSync } from 'node:child_process'
import { setTimeout } from 'node:timers/promises'
import { stopRuntime } from '../src/daemon/control.ts'
import { type Figure, inTurns, memoryOf, timed } from './figures.ts'
import { fresh, times, whileHeld, withRig } from './rig.ts'

const WIDE = { limits: { maxConcurrent: 100 } }

/** What one server does after its reply must not be timed as the other's. */
const afterPause = (act: () => Promise<unknown>, ms: number) => () => setTimeout(ms).then(() => timed(act))

export const start = () =>
  withRig({}, async (rig): Promise<Figure[]> => {
    // The first call makes the data directory, where the compile cache is kept.
    await fresh(rig.ours, (server) => server.delegate())()
    await stopRuntime(rig.dataDir)
    const uncached = () => rig.ours({ NODE_DISABLE_COMPILE_CACHE: '1' })
    const takers = [rig.ours, uncached, rig.claude].map((begin) => fresh(begin))
    await inTurns(1, ...takers)
    const [value, compiling, against] = await inTurns(21, ...takers)
    return [
      { name: 'Start to `tools/list`', unit: 'ms', value, against, most: 1 },
      { name: 'The same, with no compile cache yet', unit: 'ms', value: compiling, against },
    ]
  })

export const first = () =>
  withRig({}, async (rig): Promise<Figure[]> => {
    const [ours, peer] = [rig.ours, rig.claude].map((begin) => fresh(begin, (server) => server.delegate()))
    const takers = [() => stopRuntime(rig.dataDir).then(ours), ours, peer]
    await inTurns(1, ...takers)
    const [cold, warm, against] = await inTurns(11, ...takers)
    return [
      { name: 'Start to a first answer, no runtime yet', unit: 'ms', value: cold, against },
      { name: 'Start to a first answer, runtime running', unit: 'ms', value: warm, against },
    ]
  })

export const one = () =>
  withRig({}, async (rig): Promise<Figure[]> => {
    const ours = await rig.ours()
    await ours.delegate()
    // Another temporary folder counts as other rights than those of the host that started the runtime.
    const servers = [ours, await rig.ours({ TMPDIR: rig.root }), await rig.claude()]
    const takers = servers.map((server) => afterPause(server.delegate, 20))
    await inTurns(5, ...takers)
    const [value, inRunner, against] = await inTurns(101, ...takers)
    return [
      { name: 'One foreground delegation, warm', unit: 'ms', value, against, most: 0.5 },
      { name: 'The same for a host with a runner', unit: 'ms', value: inRunner, against },
    ]
  })

export const hundred = () =>
  withRig(WIDE, async (rig): Promise<Figure[]> => {
    const servers = [await rig.ours(), await rig.claude()]
    const takers = servers.map((server) => afterPause(() => Promise.all(times(100, () => server.delegate())), 300))
    await inTurns(1, ...takers)
    const [value, against] = await inTurns(9, ...takers)
    return [{ name: '100 at once', unit: 'ms', value, against, most: 0.3 }]
  })

/** Each sample has fresh processes, since a heap that has grown once does not grow again. */
export async function memory(): Promise<Figure[]> {
  const idles = { ours: [] as number[], claude: [] as number[] }
  const perChild = (which: 'ours' | 'claude') => () =>
    withRig(WIDE, async (rig) => {
      const server = await rig[which]()
      await server.delegate()
      const pids = which === 'ours' ? [server.pid, await rig.runtimePid()] : [server.pid]
      const look = () => setTimeout(500).then(() => memoryOf(...pids))
      const idle = await look()
      idles[which].push(idle)
      return ((await whileHeld(rig, 100, () => Promise.all(times(100, () => server.delegate())), look)) - idle) / 100
    })
  const [value, against] = await inTurns(5, perChild('ours'), perChild('claude'))
  return [
    { name: 'Memory with no child working', unit: 'MB', value: idles.ours, against: idles.claude },
    { name: 'Memory per working child, of 100', unit: 'MB', value, against, most: 0.25 },
  ]
}

export const codex = () =>
  withRig({}, async (rig): Promise<Figure[]> => {
    // The peer refuses to work outside a repository.
    execFileSync('git', ['init', '-q'], { cwd: rig.cwd, env: rig.env })
    const [ours, peer] = [await rig.ours(), await rig.codexPeer()]
    const takers = [afterPause(() => ours.delegate({ provider: 'codex' }), 100), afterPause(peer.delegate, 100)]
    await inTurns(2, ...takers)
    const [value, against] = await inTurns(15, ...takers)
    return [{ name: 'A Codex child, against `codex-mcp-server`', unit: 'ms', value, against, most: 0.5 }]
  })
