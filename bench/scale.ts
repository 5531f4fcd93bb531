import { once } from 'node:events'
import { readdirSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { stopRuntime } from '../src/daemon/control.ts'
import { descendantsOf } from '../test/support/processes.ts'
import { type Figure, inTurns, memoryOf, openFilesOf, timed } from './figures.ts'
import { ANSWER, fresh, type Rig, type Subject, times, whileHeld, withRig } from './rig.ts'

const LANES = 20
/** Past every cache's and kept-alive connection's time. */
const REST_MS = 70_000
const REPORTS_HEAP = `data:text/javascript,import v8 from "node:v8"; process.on("SIGUSR2", () => {
  gc(); console.log(process.memoryUsage().heapUsed, v8.getHeapCodeStatistics().code_and_metadata_size) })`

async function delegateMany(server: Subject, count: number) {
  const lane = async () => {
    for (let done = 0; done < count / LANES; done++) await server.delegate()
  }
  await Promise.all(times(LANES, lane))
}

export const thousand = () =>
  withRig({ limits: { maxConcurrent: 1000, waitSeconds: 600 } }, async (rig): Promise<Figure[]> => {
    const server = await rig.ours()
    await server.delegate()
    const pids = [server.pid, await rig.runtimePid()]
    return whileHeld(
      rig,
      1000,
      () => Promise.all(times(1000, () => server.delegate())),
      async () => {
        const [value] = await inTurns(21, () => timed(() => server.call('list_agents')))
        return [
          { name: '1,000 children working: memory in all', unit: 'MB', value: [memoryOf(...pids)], most: 600 },
          { name: '1,000 children working: `list_agents`', unit: 'ms', value, most: 100 },
        ]
      },
    )
  })

async function compareStores(large: Rig, small: Rig): Promise<Figure[]> {
  const coldStart = (rig: Rig) => () => stopRuntime(rig.dataDir).then(fresh(rig.ours, (server) => server.delegate()))
  const compare = async (what: string, rounds: number, take: (rig: Rig, index: number) => () => Promise<number>) => {
    const [value, against] = await inTurns(rounds, ...[large, small].map(take))
    return { name: `10,000 stored against 1,000: ${what}`, unit: 'ms', value, against, most: 1.5 }
  }
  const cold = await compare('start of server and runtime to a first answer', 7, coldStart)
  const servers = [await large.ours(), await small.ours()]
  return [
    cold,
    await compare('a delegation', 201, (_, index) => () => timed(servers[index].delegate)),
    await compare('a page of the list', 101, (_, index) => () => timed(() => servers[index].call('list_agents'))),
  ]
}

export const stored = () =>
  withRig({}, (large) =>
    withRig({}, async (small) => {
      for (const [rig, count] of [
        [large, 10_000],
        [small, 1000],
      ] as const) {
        const server = await rig.ours()
        await delegateMany(server, count)
        await server.close()
      }
      return compareStores(large, small)
    }),
  )

/** A context so large that nothing is compacted: every step carries the whole history. */
export const long = () =>
  withRig(
    { limits: { maxStepsPerTurn: 2000 }, endpoints: { anthropic: { contextTokens: 100_000_000 } } },
    async (rig): Promise<Figure[]> => {
      const logBytes = () => {
        const [log] = readdirSync(rig.dataDir, { recursive: true, encoding: 'utf8' }).filter((name) =>
          name.endsWith('.jsonl'),
        )
        return statSync(join(rig.dataDir, log)).size
      }
      const file = join(rig.cwd, 'kilobyte.txt')
      writeFileSync(file, `${'word '.repeat(19)}\n`.repeat(10))
      const arrivals: number[] = []
      const sizes = new Map<number, number>()
      rig.model.script = () => {
        const step = arrivals.push(performance.now())
        if (step === 100 || step === 1000) sizes.set(step, logBytes() / 1024 / step)
        // The calls differ, or the child would be stopped for repeating itself.
        return step > 1020 ? ANSWER : { calls: [{ name: 'read_file', input: { path: file, limit: 100 + step } }] }
      }
      await (await rig.ours()).delegate()
      const around = (step: number) =>
        arrivals.slice(step - 20, step + 20).map((at, index) => arrivals[step - 19 + index] - at)
      return [
        {
          name: 'A step at 2,000 messages against 200',
          unit: 'ms',
          value: around(1000),
          against: around(100),
          most: 10,
        },
        {
          name: 'Log per step at 2,000 messages against 200',
          unit: 'KB',
          value: [sizes.get(1000) as number],
          against: [sizes.get(100) as number],
          most: 1.05,
        },
      ]
    },
  )

export const leaks = () =>
  withRig({}, async (rig): Promise<Figure[]> => {
    const { runtime, lines } = await rig.runtime(['--expose-gc', '--import', REPORTS_HEAP])
    const pid = runtime.pid as number
    const atRest = async () => {
      await setTimeout(REST_MS)
      runtime.kill('SIGUSR2')
      const [heap, code] = String(await once(lines, 'line'))
        .split(' ')
        .map((bytes) => Number(bytes) / 2 ** 20)
      return [heap, heap - code, openFilesOf(pid), descendantsOf(pid).length + 1]
    }
    const server = await rig.ours()
    await delegateMany(server, 200)
    const before = await atRest()
    await delegateMany(server, 10_000)
    const after = await atRest()
    const rows = [
      { what: 'heap', unit: 'MB', most: 1.1 },
      { what: 'heap, less compiled code', unit: 'MB' },
      { what: 'open files', unit: '', most: 1 },
      { what: 'processes', unit: '', most: 1 },
    ]
    return rows.map(({ what, ...row }, index) => ({
      ...row,
      name: `After 10,000 delegations against 200: ${what}`,
      value: [after[index]],
      against: [before[index]],
    }))
  })
