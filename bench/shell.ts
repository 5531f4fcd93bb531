import { execFile, execFileSync } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { deferred } from '../src/runtime/util/deferred.ts'
import type { Reply } from '../test/support/scripted-model.ts'
import { type Figure, inTurns, timed } from './figures.ts'
import { ANSWER, type Rig, type Subject, withRig } from './rig.ts'

let commands = 0
/** Each differs, or the child would be stopped for repeating itself. */
const runTrue = () => ({ calls: [{ name: 'shell', input: { command: `true ${++commands}` } }] })

/** Each is a repository with these folders, and so many files in each. */
const LAYOUTS = {
  small: { folders: 10, files: 20, below: 'src' },
  large: { folders: 5000, files: 20, below: 'src' },
  guarded: { folders: 1500, files: 0, below: '.vscode' },
}

function makeRepository(rig: Rig, name: keyof typeof LAYOUTS): string {
  const { folders, files, below } = LAYOUTS[name]
  const top = join(rig.cwd, name)
  for (let index = 0; index < folders; index++) {
    const folder = below === 'src' ? join(top, below, `p${index}`) : join(top, 'packages', `p${index}`, below)
    mkdirSync(folder, { recursive: true })
    for (let file = 0; file < files; file++) writeFileSync(join(folder, `${file}.ts`), '')
  }
  execFileSync('git', ['init', '-q'], { cwd: top, env: rig.env })
  return top
}

/** Children whose model waits to be told what to answer. */
function steeredChildren(rig: Rig, server: Subject) {
  const waiting = new Map<string, (results: string[]) => Promise<Reply>>()
  rig.model.script = ({ task, results }) => waiting.get(task)!(results)
  return async (cwd: string) => {
    let asked = deferred<string[]>()
    let answer = deferred<Reply>()
    const prompt = `Child ${waiting.size}`
    waiting.set(prompt, (results) => {
      answer = deferred()
      asked.resolve(results)
      return answer.promise
    })
    // In the background, since a child outlasts the longest wait of a call.
    const { isError, content } = await server.call('subagent', { prompt, cwd, run_in_background: true })
    if (isError) throw new Error(`subagent failed: ${JSON.stringify(content)}`)
    await asked.promise
    return {
      /** From the model's call to its next request, so with all that the runtime does around the command. */
      run: async () => {
        asked = deferred()
        answer.resolve(runTrue())
        const result = (await asked.promise).at(-1)
        if (result !== '[No output.]') throw new Error(`The command failed: ${result}`)
      },
      end: () => (answer.resolve(ANSWER), server.ask('wait_agent', { until: 'any' })),
    }
  }
}

export const shell = () =>
  withRig({}, async (rig): Promise<Figure[]> => {
    const tops = (['small', 'large', 'guarded'] as const).map((name) => makeRepository(rig, name))
    const start = steeredChildren(rig, await rig.ours())
    const children = await Promise.all(tops.map(start))
    const codex = () =>
      promisify(execFile)('codex', ['sandbox', '-P', ':workspace', 'true'], { cwd: tops[0], env: rig.env })
    const afterPause = (act: () => Promise<unknown>) => () => setTimeout(50).then(() => timed(act))
    const firstIn = (top: string) => async () => {
      const child = await start(top)
      return afterPause(child.run)().finally(child.end)
    }
    const takers = [...[codex, ...children.map(({ run }) => run)].map(afterPause), firstIn(tops[0]), firstIn(tops[1])]
    await inTurns(2, ...takers)
    const [peer, small, large, guarded, first, firstInLarge] = await inTurns(15, ...takers)
    for (const child of children) await child.end()
    return [
      { name: 'A sandboxed `true`, against `codex sandbox`', unit: 'ms', value: small, against: peer, most: 1 },
      { name: "The same as a child's first command", unit: 'ms', value: first, against: peer },
      {
        name: 'With 100,000 files in 5,000 folders, against 200 files',
        unit: 'ms',
        value: large,
        against: small,
        most: 1.5,
      },
      { name: "The same as a child's first command", unit: 'ms', value: firstInLarge, against: first },
      { name: 'With 1,500 `.vscode` folders, against none', unit: 'ms', value: guarded, against: small, most: 1.5 },
    ]
  })
