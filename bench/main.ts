import { setMaxListeners } from 'node:events'
import { cpus, loadavg } from 'node:os'
import { HEADING, rowOf } from './figures.ts'
import { paging } from './paging.ts'
import { codex, first, hundred, memory, one, start } from './peers.ts'
import { profile } from './profile.ts'
import { leaks, long, stored, thousand } from './scale.ts'
import { shell } from './shell.ts'
import { workflow } from './workflow.ts'
import { worktree } from './worktree.ts'

// The profile comes early: making a file is slower for a while after a large store has been deleted.
const MEASURES = new Map(
  Object.entries({
    start,
    first,
    one,
    profile,
    hundred,
    memory,
    codex,
    shell,
    worktree,
    workflow,
    thousand,
    stored,
    long,
    paging,
    leaks,
  }),
)

// The SDK's client waits on one pipe for each of a thousand calls.
setMaxListeners(0)

const names = process.argv.length > 2 ? process.argv.slice(2) : [...MEASURES.keys()]
const measures = names.map((name) => {
  const measure = MEASURES.get(name)
  if (!measure) throw new Error(`There is no measure "${name}". Use any of: ${[...MEASURES.keys()].join(', ')}`)
  return measure
})

console.log(
  `${cpus().length} x ${cpus()[0].model}, Node ${process.version}, load ${loadavg()[0].toFixed(1)} at the start\n`,
)
console.log(HEADING)
for (const measure of measures) for (const figure of await measure()) console.log(rowOf(figure))
