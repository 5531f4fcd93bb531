import { mkdtempSync, rmSync } from 'node:fs'
import { availableParallelism, tmpdir } from 'node:os'
import { join } from 'node:path'
import { Argument, Command, InvalidArgumentError } from 'commander'
import PQueue from 'p-queue'
import { copyOfBuild } from '../test/durability/crash/copy.ts'
import { crashRun } from '../test/durability/crash/harness.ts'
import { landing } from '../test/durability/crash/landing.ts'
import { messaging } from '../test/durability/crash/messaging.ts'

const KILLS_PER_ROUND = 25
const WORKLOADS = { messaging: [messaging], landing: [landing], both: [messaging, landing] }

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a whole number above 0.')
}

const [kills, seed, work] = new Command('npm run soak --')
  .description('Kills the built runtime under load, and checks that nothing acknowledged was lost or repeated.')
  .argument('[kills]', 'how many times', count, 1000)
  .argument('[seed]', 'fixes the work and the kill points', '1')
  .addArgument(new Argument('[work]', 'what it does meanwhile').choices(Object.keys(WORKLOADS)).default('both'))
  .parse().processedArgs as [number, string, keyof typeof WORKLOADS]

// A copy, so that a build in the meantime does not change the program under test.
const copy = mkdtempSync(join(tmpdir(), 'sa-soak-'))
const server = copyOfBuild(copy)

const began = performance.now()
const totals: Record<string, number> = {}
const problems: string[] = []
const rounds = Array.from({ length: Math.ceil(kills / KILLS_PER_ROUND) }, (_, round) => async () => {
  const share = Math.min(KILLS_PER_ROUND, kills - round * KILLS_PER_ROUND)
  const result = await crashRun(WORKLOADS[work][round % WORKLOADS[work].length], {
    kills: share,
    seed: `${seed}.${round}`,
    server,
  })
  for (const [name, value] of Object.entries(result.counts)) totals[name] = (totals[name] ?? 0) + value
  problems.push(...result.problems)
  console.error([...result.problems, `${totals.kills} of ${kills} kills, ${problems.length} problems`].join('\n'))
})
await new PQueue({ concurrency: Math.min(4, availableParallelism()) }).addAll(rounds)
rmSync(copy, { recursive: true })

const seconds = Math.round((performance.now() - began) / 1000)
console.log(JSON.stringify({ seed, work, ...totals, problems: problems.length, seconds }, null, 2))
process.exitCode = problems.length > 0 ? 1 : 0
