// How a workflow's time, memory and replay grow with its size. Claude Code stops at 1,000 agents.
import assert from 'node:assert/strict'
import { deferred } from '../src/runtime/util/deferred.ts'
import { type Figure, memoryOf, timed } from './figures.ts'
import { ANSWER, withRig } from './rig.ts'

const [SMALL, LARGE] = [1000, 10_000]

const SCRIPT = `const answers = await parallel(Array.from({ length: args.count - 1 }, (_, i) => () => agent('Item ' + i)))
return answers.every(Boolean) && agent('Last')`

/** The runtime is killed while the model holds the last agent's request. */
const measure = (count: number) =>
  withRig({ limits: { maxWorkflowAgents: count, waitSeconds: 600 } }, async (rig) => {
    const server = await rig.ours()
    await server.delegate()
    const runtime = await rig.runtimePid()
    const idle = memoryOf(server.pid, runtime)
    const last = deferred()
    const killed = deferred<string>()
    let items = 0
    rig.model.script = ({ task }) => (task.includes('Item') ? (items++, 'A note.') : (last.resolve(), killed.promise))
    const input = { script: SCRIPT, args: { count } }

    const began = performance.now()
    const value = server.ask('workflow', input)
    await Promise.race([last.promise, value])
    const time = performance.now() - began
    const memory = memoryOf(server.pid, runtime)
    const recovery = await timed(() => {
      process.kill(runtime, 'SIGKILL')
      killed.resolve(ANSWER)
      return value
    })
    const resume_from = (await value).structuredContent?.agent_id
    const replay = await timed(() => server.ask('workflow', { ...input, resume_from }))
    assert.equal(items, count - 1)
    return { time, memory, added: memory - idle, recovery, replay }
  })

export async function growth(): Promise<Figure[]> {
  const small = [await measure(SMALL), await measure(SMALL), await measure(SMALL)]
  const large = await measure(LARGE)
  const rows = [
    ['time', 'time', 'ms'],
    ['memory', 'memory in all', 'MB'],
    ['added', 'memory added', 'MB'],
    ['replay', 'a resume that reuses everything', 'ms'],
    ['recovery', 'from a kill in the last call to the value', 'ms'],
  ] as const
  return rows.map(([key, what, unit]) => ({
    name: `10,000 agents against 1,000: ${what}`,
    unit,
    value: [large[key]],
    against: small.map((each) => each[key]),
    most: 12,
  }))
}
