import { readdirSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { stopRuntime } from '../src/daemon/control.ts'
import { type Figure, inTurns, timed } from './figures.ts'
import { ANSWER, withRig } from './rig.ts'

const STEPS = 6
const CALLS_PER_STEP = 150
const ROUNDS = 5

/** Reads of a settled agent with a long log, each first one on a new runtime. */
export const paging = () =>
  withRig(
    { limits: { waitSeconds: 600 }, endpoints: { anthropic: { contextTokens: 100_000_000 } } },
    async (rig): Promise<Figure[]> => {
      const path = join(rig.cwd, 'long.txt')
      writeFileSync(path, `${'word '.repeat(19)}\n`.repeat(232))
      let calls = 0
      // The calls differ, or the child would be stopped for repeating itself.
      const call = () => ({ name: 'read_file', input: { path, limit: 1000 + calls++ } })
      rig.model.script = () =>
        calls < STEPS * CALLS_PER_STEP ? { calls: Array.from({ length: CALLS_PER_STEP }, call) } : ANSWER
      const [reader, other] = [await rig.ours(), await rig.ours()]
      const { agent_id } = (await reader.delegate()).structuredContent ?? {}
      const read = (view: string, cursor?: string) =>
        timed(async () => {
          const { isError, content } = await reader.call('read_agent', { agent_id, view, cursor })
          if (isError) throw new Error(JSON.stringify(content))
        })

      const { size } = statSync(
        join(
          rig.dataDir,
          readdirSync(rig.dataDir, { recursive: true, encoding: 'utf8' }).find((name) => name.endsWith('.jsonl')) ?? '',
        ),
      )
      const log = `A log of ${Math.round(size / 1e6)} MB`
      const [status, first, stall]: number[][] = [[], [], []]
      for (let round = 0; round < ROUNDS; round++) {
        await stopRuntime(rig.dataDir)
        for (const server of [reader, other]) await server.call('list_agents')
        status.push(await read('status'))
        const reading = read('transcript').then((ms) => first.push(ms))
        let longest = 0
        while (first.length === round) longest = Math.max(longest, await timed(() => other.call('list_agents')))
        await reading
        stall.push(longest)
      }
      const [later] = await inTurns(21, () => read('transcript', '10000000'))
      return [
        { name: `${log}: the status, on a new runtime`, unit: 'ms', value: status, most: 50 },
        { name: `${log}: the first page`, unit: 'ms', value: first },
        { name: `${log}: another host's longest call meanwhile`, unit: 'ms', value: stall, most: 50 },
        { name: `${log}: a later page`, unit: 'ms', value: later, most: 20 },
      ]
    },
  )
