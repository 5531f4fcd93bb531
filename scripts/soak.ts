import { mkdtempSync, rmSync } from 'node:fs'
import { availableParallelism, tmpdir } from 'node:os'
import { join } from 'node:path'
import { Argument, Command, InvalidArgumentError } from 'commander'
import PQueue from 'p-queue'
import { copyOfBuild } from '../test/durability/crash/copy.ts'
import { crashRun } from '../test/durability/crash/harness.ts'
import { landing } from '../test/durability/crash/landing.ts'
import { messaging } from '../test/durability/crash/messaging.ts'
import { steering } from '../test/durability/crash/steering.ts'
import { outageRun } from '../test/durability/outage/harness.ts'

const KILLS_PER_ROUND = 25
const WORKLOADS = {
  messaging: [messaging],
  landing: [landing],
  steering: [steering],
  all: [messaging, landing, steering],
}

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a whole number above 0.')
}

/** Runs on a copy of the build, so that a build in the meantime does not change the program under test. */
async function soak(run: (server: string) => Promise<{ counts: object; problems: string[] }>): Promise<void> {
  const copy = mkdtempSync(join(tmpdir(), 'sa-soak-'))
  const began = performance.now()
  const { counts, problems } = await run(copyOfBuild(copy)).finally(() => rmSync(copy, { recursive: true }))
  const seconds = Math.round((performance.now() - began) / 1000)
  console.log(JSON.stringify({ ...counts, problems: problems.length, seconds }, null, 2))
  if (problems.length > 0) process.exitCode = 1
}

function crash(kills: number, seed: string, work: keyof typeof WORKLOADS): Promise<void> {
  return soak(async (server) => {
    const totals: Record<string, number> = {}
    const problems: string[] = []
    const rounds = Array.from({ length: Math.ceil(kills / KILLS_PER_ROUND) }, (_, round) => async () => {
      const result = await crashRun(WORKLOADS[work][round % WORKLOADS[work].length], {
        kills: Math.min(KILLS_PER_ROUND, kills - round * KILLS_PER_ROUND),
        seed: `${seed}.${round}`,
        server,
      })
      for (const [name, value] of Object.entries(result.counts)) totals[name] = (totals[name] ?? 0) + value
      problems.push(...result.problems)
      console.error([...result.problems, `${totals.kills} of ${kills} kills, ${problems.length} problems`].join('\n'))
    })
    await new PQueue({ concurrency: Math.min(4, availableParallelism()) }).addAll(rounds)
    return { counts: { seed, work, ...totals }, problems }
  })
}

function outage(children: number, seed: string, outageSeconds: number): Promise<void> {
  return soak(async (server) => {
    const { counts, problems } = await outageRun({ children, seed, outageSeconds, server })
    for (const problem of problems) console.error(problem)
    return { counts: { seed, outageSeconds, ...counts }, problems }
  })
}

const program = new Command('npm run soak --').description('With no command, runs both with their defaults.')
program
  .command('outage')
  .description('Breaks the model under many children, and checks that all complete with no tool call run twice.')
  .argument('[children]', 'how many', count, 200)
  .argument('[seed]', 'fixes which requests break, and how', '3')
  .argument('[seconds]', 'the length of the outage', count, 120)
  .action(outage)
program
  .command('crash')
  .description('Kills the built runtime under load, and checks that nothing acknowledged was lost or repeated.')
  .argument('[kills]', 'how many times', count, 1000)
  .argument('[seed]', 'fixes the work and the kill points', '1')
  .addArgument(new Argument('[work]', 'what it does meanwhile').choices(Object.keys(WORKLOADS)).default('all'))
  .action(crash)

if (process.argv.length > 2) await program.parseAsync()
else for (const command of program.commands) await command.parseAsync([], { from: 'user' })
