import { mkdtempSync, rmSync } from 'node:fs'
import { availableParallelism, tmpdir } from 'node:os'
import { join } from 'node:path'
import { Argument, Command, InvalidArgumentError, Option } from 'commander'
import PQueue from 'p-queue'
import { copyOfBuild } from '../test/durability/crash/copy.ts'
import { canMount, rerunWithMounts } from '../test/durability/crash/disk.ts'
import type { Kind } from '../test/durability/crash/faults.ts'
import { crashRun, sumOf } from '../test/durability/crash/harness.ts'
import { landing } from '../test/durability/crash/landing.ts'
import { messaging } from '../test/durability/crash/messaging.ts'
import { KINDS, planOf } from '../test/durability/crash/plan.ts'
import { steering } from '../test/durability/crash/steering.ts'
import { workflows } from '../test/durability/crash/workflows.ts'
import { outageRun } from '../test/durability/outage/harness.ts'

const FAULTS_PER_ROUND = 25
const WORKLOADS = {
  messaging: [messaging],
  landing: [landing],
  steering: [steering],
  workflows: [workflows],
  all: [messaging, landing, steering, workflows],
}

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a whole number above 0.')
}

function kindsIn(text: string): Kind[] {
  const named = text.split(',')
  if (named.every((name) => KINDS.some((kind) => kind === name))) return KINDS.filter((kind) => named.includes(kind))
  throw new InvalidArgumentError(`Give some of these, with commas between them: ${KINDS.join(',')}.`)
}

/** Puts the counts named "group.name" under their groups. */
function grouped(counts: Record<string, number>): object {
  const groups: Record<string, Record<string, number>> = { faults: {}, variants: {}, settlements: {}, turns: {} }
  for (const key of Object.keys(counts).sort()) {
    const [group, name] = key.includes('.') ? key.split('.') : ['workload', key]
    groups[group] = { ...groups[group], [name]: counts[key] }
  }
  return groups
}

/** Runs on a copy of the build, so that a build in the meantime does not change the program under test. */
async function soak(run: (server: string) => Promise<{ counts: object; problems: string[] }>): Promise<void> {
  const copy = mkdtempSync(join(tmpdir(), 'sa-soak-'))
  const began = performance.now()
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1))
  const { counts, problems } = await run(copyOfBuild(copy)).finally(() => rmSync(copy, { recursive: true }))
  const seconds = Math.round((performance.now() - began) / 1000)
  console.log(JSON.stringify({ ...counts, problems: problems.length, seconds }, null, 2))
  if (problems.length > 0) process.exitCode = 1
}

async function crash(
  faults: number,
  seed: string,
  work: keyof typeof WORKLOADS,
  options: { only: Kind[]; round?: number },
): Promise<void> {
  const skipped: Kind[] = []
  if (options.only.includes('disk') && !canMount()) {
    const code = rerunWithMounts([
      'crash',
      String(faults),
      seed,
      work,
      `--only=${options.only.join(',')}`,
      ...(options.round ? [`--round=${options.round}`] : []),
    ])
    if (code) process.exitCode = code
    if (code !== undefined) return
    console.error('Skipping the full disk: "unshare --mount" cannot mount a tmpfs here.')
    skipped.push('disk')
  }
  const kinds = options.only.filter((kind) => !skipped.includes(kind))
  if (kinds.length === 0) program.error('No kind of fault is left to run.')
  const all = Array.from({ length: Math.ceil(faults / FAULTS_PER_ROUND) }, (_, round) => round)
  const rounds = all.filter((round) => round + 1 === (options.round ?? round + 1))
  if (rounds.length === 0) program.error(`${faults} faults make only ${all.length} round(s).`)

  await soak(async (server) => {
    const counts: Record<string, number>[] = []
    const problems: string[] = []
    async function run(round: number): Promise<void> {
      // The kinds of fault come round every four rounds, and each workload must meet them all.
      const workload = WORKLOADS[work][(round + Math.floor(round / 4)) % WORKLOADS[work].length]
      const length = Math.min(FAULTS_PER_ROUND, faults - round * FAULTS_PER_ROUND)
      const plan = planOf(`${seed}.${round}`, round, length, kinds)
      const result = await crashRun(workload, { plan, seed: `${seed}.${round}`, server })
      counts.push(result.counts)
      problems.push(...result.problems)
      const progress = `Round ${round + 1} (${workload.name}) is done: ${counts.length} of ${rounds.length}, ${problems.length} problems`
      console.error([...result.problems, progress].join('\n'))
    }
    // A round spends part of its time waiting: in a pause, on a full disk, for a plugin to be found out.
    const queue = new PQueue({ concurrency: Math.min(6, availableParallelism() + 1) })
    await queue.addAll(rounds.map((round) => () => run(round)))
    return { counts: { seed, work, ...(skipped.length > 0 && { skipped }), ...grouped(sumOf(counts)) }, problems }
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
  .description(
    'Brings faults on the built program under load, and checks that every task finishes, with nothing lost or repeated.',
  )
  .argument('[faults]', 'how many', count, 1000)
  .argument('[seed]', 'fixes the work, the faults and their points', '1')
  .addArgument(new Argument('[work]', 'what it does meanwhile').choices(Object.keys(WORKLOADS)).default('all'))
  .addOption(new Option('--only <kinds>', `some of ${KINDS.join(',')}`).argParser(kindsIn).default(KINDS, 'all'))
  .option('--round <number>', 'runs just this round again', count)
  .action(crash)

if (process.argv.length > 2) await program.parseAsync()
else for (const command of program.commands) await command.parseAsync([], { from: 'user' })
