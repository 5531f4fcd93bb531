import { appendFileSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { stopRuntime } from '../../../src/daemon/control.ts'
import type { SettingsInput } from '../../../src/index.ts'
import { SERVER } from '../../support/mcp-host.ts'
import { type Script, type ScriptedModel, startScriptedModel } from '../../support/scripted-model.ts'
import { drain } from './drain.ts'
import { draw } from './draw.ts'
import { FAULTS, type Kind } from './faults.ts'
import type { Host, Outages } from './host.ts'
import { logsIn, namesIn } from './logs.ts'
import { judge } from './outcomes.ts'
import { freeze, markerOf, processesOf, signal } from './processes.ts'
import { Round } from './round.ts'
import { type Site, type Until, until } from './site.ts'

/** What is done while the faults come, and what must hold of it. */
export interface Workload {
  script: Script
  settings: SettingsInput
  /** The host's threads of work. Each ends soon after `goOn` turns false. */
  lanes(host: Host, goOn: () => boolean, outages: Outages): Promise<void>[]
  /** Resolves at the instant for this fault. With `wholeGroup`, a kill takes the programs that the runtime is running too. */
  faultPoint(count: number, tools: { model: ScriptedModel; until: Until }): Promise<{ wholeGroup: boolean }>
  /** Straight after each kill, to count what it met. */
  killed?(): void
  /** When every agent has settled, with a runtime that lives. */
  finish?(host: Host): Promise<void>
  /** With no runtime. */
  audit(host: Host): { problems: string[]; counts: Record<string, number> }
}

async function strikeAll(round: Round, plan: Kind[], workload: Workload, model: ScriptedModel) {
  const { seed, root } = round.site
  let [bootMs, bootedBefore] = [0, 0]
  for (const [count, kind] of plan.entries()) {
    const pick = (key: string, bound: number) => draw(seed, `${count} ${key}`, bound)
    const isBooting = count === 0 || plan[count - 1] === 'kill'
    if (isBooting) await round.until('a new runtime', () => round.booted().length > bootedBefore)
    const began = performance.now()
    // One in five kills after a kill falls on the later half of a start: the lock, the recovery and the retried calls.
    const isEarly = kind === 'kill' && isBooting && bootMs > 0 && round.hosts.size === 1 && pick('early', 5) === 0
    let [runtime, wholeGroup] = [round.booted().at(-1) as number, false]
    if (isEarly) await setTimeout((bootMs * (60 + pick('boot', 50))) / 100)
    else {
      runtime = await round.runtime()
      if (isBooting) bootMs = performance.now() - began
      const { length: booted } = round.booted()
      model.requests.length = 0
      wholeGroup = (await workload.faultPoint(count, { model, until: round.until })).wholeGroup
      if (round.booted().length > booted || round.booted().at(-1) !== runtime) runtime = await round.runtime()
    }
    if (!round.isWorking) return
    bootedBefore = round.booted().length
    const at = Date.now()
    const variant = await FAULTS[kind]({ round, count, runtime, wholeGroup, pick, killed: () => workload.killed?.() })
    const detail = isEarly ? 'whileStarting' : variant
    round.count(`faults.${kind}`)
    if (detail) round.count(`variants.${kind} ${detail}`)
    appendFileSync(join(root, 'faults.log'), `${at} to ${Date.now()}: ${kind} ${detail ?? ''} (runtime ${runtime})\n`)
  }
}

async function expectNothingRunning({ site: { root } }: Round) {
  await until('the last processes to end', () => processesOf(root).length === 0, 20).catch(() => {
    const left = processesOf(root).map(({ args }) => args.join(' ').slice(-200))
    signal(freeze(root), 'SIGKILL')
    throw new Error(`Left running: ${left.join('; ')}`)
  })
}

function audit(round: Round, workload: Workload) {
  const { site, host, hostile } = round
  const results = [
    round,
    workload.audit(host),
    judge(logsIn(site), host),
    ...hostile.map(({ workspace, guilt }) => judge(logsIn({ ...site, workspace }), { guilt })),
  ]
  const problems = results.flatMap((result) => result.problems)
  const open = namesIn(join(site.dataDir, 'open'))
  if (open.length > 0) problems.push(`Sessions left open: ${open.join(', ')}`)
  const counts = sumOf([{ 'calls.unanswered': host.unanswered }, ...results.map((result) => result.counts)])
  return { problems, counts }
}

export function sumOf(all: Record<string, number>[]) {
  const totals: Record<string, number> = {}
  for (const [name, value] of all.flatMap((counts) => Object.entries(counts)))
    totals[name] = (totals[name] ?? 0) + value
  return totals
}

/**
 * Brings the faults of `plan` on the built program under a real server's work, then audits what is left. The seed fixes
 * the work and the faults' points, but not the scheduler. A run with problems keeps its folder.
 */
export async function crashRun(
  workloadAt: (site: Site) => Workload,
  { plan, seed, server = SERVER }: { plan: Kind[]; seed: string; server?: string },
) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'sa-crash-')))
  const [workspace, dataDir] = [join(root, 'work'), join(root, 'data')]
  mkdirSync(workspace)
  const model = await startScriptedModel()
  const env = {
    HOME: join(root, 'home'),
    PATH: `/usr/bin:/bin:${markerOf(root)}`,
    SUBAGENT_DATA_DIR: dataDir,
    SUBAGENT_CONFIG: join(root, 'config.json'),
    SUBAGENT_MODEL: 'compatible/scripted',
    SUBAGENT_BASE_URL: `${model.url}/v1`,
    SUBAGENT_API_KEY: 'dummy-key-for-tests',
  }
  const site = { seed, root, workspace, dataDir, env }
  const needs = {
    hasDisk: plan.includes('disk'),
    hasInstall: plan.includes('upgrade'),
    isApart: plan.includes('runner'),
  }
  const round = new Round(site, needs, server)
  const { host } = round
  const workload = workloadAt(site)
  model.script = workload.script
  writeFileSync(env.SUBAGENT_CONFIG, JSON.stringify(workload.settings))

  async function work() {
    await host.start()
    const striking = strikeAll(round, plan, workload, model).finally(() => (round.isWorking = false))
    const lanes = workload.lanes(host, () => round.isWorking, round.outages)
    await Promise.all([striking, ...lanes].map((each) => round.noting(each)))
    await round.backgroundDone()
    await drain(host, site)
    if (workload.finish) await workload.finish(host).then(() => drain(host, site))
    if (round.problems.length === 0) await round.runtime(until)
  }

  // A soak that is interrupted in a pause would leave processes stopped for ever.
  const abandon = () => signal(freeze(root), 'SIGKILL')
  process.once('exit', abandon)
  await round.noting(work())
  await Promise.all([...round.hosts].map((each) => round.dismiss(each)))
  await round.noting(stopRuntime(dataDir).then(() => {}))
  await round.noting(expectNothingRunning(round))
  process.off('exit', abandon)
  await model.close()
  round.expectNoOtherEnds()
  if (plan.every((kind) => kind === 'kill') && round.booted().length !== plan.length + 1)
    round.problems.push(`${plan.length} kills took ${round.booted().length} runtimes`)
  const { problems, counts } = await Promise.resolve()
    .then(() => audit(round, workload))
    .catch((error) => ({ problems: [...round.problems, `The audit failed: ${error}`], counts: round.counts }))
  round.disk?.unmount(problems.length > 0)
  if (problems.length > 0) problems.push(`The run with seed "${seed}" is kept in ${root}`)
  else rmSync(root, { recursive: true })
  return { problems, counts }
}
