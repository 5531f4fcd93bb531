import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'
import type { SettingsInput } from '../../../src/index.ts'
import { runtimeStatus, stopRuntime } from '../../../src/daemon/control.ts'
import { type McpHost, SERVER, startServer } from '../../support/mcp-host.ts'
import { type Script, type ScriptedModel, startScriptedModel } from '../../support/scripted-model.ts'
import { draw } from './draw.ts'

export const STALL_MS = 120_000

export interface Site {
  seed: string
  root: string
  workspace: string
  dataDir: string
  /** The server's. */
  env: Record<string, string>
}

/** What is done while the runtime is being killed, and what must hold of it. */
export interface Workload<Counts> {
  script: Script
  settings: SettingsInput
  /** The host's threads of work. Each ends soon after `goOn` turns false. */
  lanes(host: McpHost, goOn: () => boolean): Promise<void>[]
  /** Resolves at the instant for this kill. With `wholeGroup`, the programs that the runtime is running die with it. */
  killPoint(
    count: number,
    tools: { model: ScriptedModel; until: (what: string, isDone: () => boolean) => Promise<void> },
  ): Promise<{ wholeGroup: boolean }>
  /** Straight after each kill, to count what it met. */
  killed?(): void
  /** After the last kill, with a runtime that lives. */
  finish?(host: McpHost): Promise<void>
  /** With no runtime. */
  audit(): { problems: string[]; counts: Counts }
}

/** An entry whose runtimes write down their ids as they boot, so that they can be killed before they answer. */
function announcingEntry(root: string, server: string) {
  const [entry, preload, pids] = [join(root, 'entry.mjs'), join(root, 'announce.cjs'), join(root, 'pids')]
  writeFileSync(pids, '')
  writeFileSync(preload, `require('node:fs').appendFileSync(${JSON.stringify(pids)}, process.pid + '\\n')`)
  writeFileSync(
    entry,
    `process.execArgv.push('--require', ${JSON.stringify(preload)}); await import(${JSON.stringify(pathToFileURL(server))})`,
  )
  return { entry, booted: () => readFileSync(pids, 'utf8').split('\n').slice(0, -1).map(Number) }
}

/**
 * Kills the built runtime `kills` times under a real server's work, then audits what is left. The seed fixes
 * the work and the kill points, but not the scheduler. A run with problems keeps its folder.
 */
export async function crashRun<Counts>(
  workloadAt: (site: Site) => Workload<Counts>,
  { kills, seed, server = SERVER }: { kills: number; seed: string; server?: string },
) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'sa-crash-')))
  const [workspace, dataDir] = [join(root, 'work'), join(root, 'data')]
  mkdirSync(workspace)
  const failures: string[] = []
  const model = await startScriptedModel()
  const { entry, booted } = announcingEntry(root, server)
  const env = {
    HOME: join(root, 'home'),
    PATH: '/usr/bin:/bin',
    SUBAGENT_DATA_DIR: dataDir,
    SUBAGENT_CONFIG: join(root, 'config.json'),
    SUBAGENT_MODEL: 'compatible/scripted',
    SUBAGENT_BASE_URL: `${model.url}/v1`,
    SUBAGENT_API_KEY: 'dummy-key-for-tests',
  }
  const workload = workloadAt({ seed, root, workspace, dataDir, env })
  model.script = workload.script
  writeFileSync(env.SUBAGENT_CONFIG, JSON.stringify(workload.settings))
  const host = await startServer({ entry, env, cwd: workspace })
  let working = true

  async function until(what: string, isDone: () => boolean | Promise<boolean>) {
    const giveUp = performance.now() + STALL_MS
    while (working && !(await isDone())) {
      if (performance.now() > giveUp) throw new Error(`Stalled while waiting for ${what}`)
      await setTimeout(1)
    }
  }

  async function killAll() {
    let bootMs = 0
    for (let count = 0; count < kills && working; count++) {
      await until('a new runtime', () => booted().length > count)
      const began = performance.now()
      let wholeGroup = false
      // One in five falls on the later half of a start: the lock, the recovery and the retried calls.
      if (bootMs > 0 && draw(seed, `${count} early`, 5) === 0) {
        await setTimeout((bootMs * (60 + draw(seed, `${count} boot`, 50))) / 100)
      } else {
        await until('the runtime to answer', async () => (await runtimeStatus(dataDir)).running)
        bootMs = performance.now() - began
        model.requests.length = 0
        wholeGroup = (await workload.killPoint(count, { model, until })).wholeGroup
      }
      // A runtime leads a process group of its own.
      if (!working) return
      process.kill((booted()[count] as number) * (wholeGroup ? -1 : 1), 'SIGKILL')
      workload.killed?.()
    }
  }

  const noting = (work: Promise<void>) =>
    work.catch((error) => void failures.push(String(error))).finally(() => (working = false))

  try {
    await Promise.all([killAll(), ...workload.lanes(host, () => working)].map(noting))
    if (workload.finish) await noting(workload.finish(host))
  } finally {
    await host.close()
    await stopRuntime(dataDir)
    await model.close()
  }
  if (booted().length !== kills + 1) failures.push(`${kills} kills took ${booted().length} runtimes`)
  const { problems, counts } = workload.audit()
  problems.unshift(...failures)
  if (problems.length > 0) problems.push(`The run with seed "${seed}" is kept in ${root}`)
  else rmSync(root, { recursive: true })
  return { problems, counts: { kills, ...counts } }
}
