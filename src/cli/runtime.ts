import type { Command } from 'commander'
import { locationsOf } from '../config/locations.ts'
import { exitOf, runtimeStatus, stopRuntime } from '../daemon/control.ts'
import { releaseOf } from '../daemon/entry.ts'
import { runtimeDirOf, separateRuntimeNote } from '../daemon/no-sockets.ts'
import { runUntilStopped } from '../daemon/process.ts'
import { dataDirRefusal, secretOf } from '../daemon/run-directory.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { hasUnfinishedWork } from '../runtime/store/unfinished.ts'
import { importKept, keepBuild } from '../runtime/util/kept-build.ts'
import { addCommand, type JsonOption } from './command.ts'
import { print, writeLine } from './output.ts'

function makeDataDir(dataDir: string): void {
  try {
    secretOf(dataDir)
  } catch (error) {
    throw dataDirRefusal(dataDir, error)
  }
}

/** Work that a runtime left open would go on under the next. Returns how many agents it has settled. */
async function stopOpenWork(dataDir: string, entry: string): Promise<number> {
  while (hasUnfinishedWork(await runtimeDirOf(dataDir))) {
    const { startRuntime } = await import('../compose.ts')
    const daemon = await startRuntime({ dataDir, release: releaseOf(entry), kind: 'library' })
    const agents = daemon?.runtime.liveAgents ?? (await stopRuntime(dataDir))?.agents
    await daemon?.stop()
    if (agents !== undefined) return agents
  }
  return 0
}

export function addRuntimeCommand(program: Command, entry: string): void {
  const runtime = program.command('runtime').description('the shared runtime, which servers start by themselves')
  const add = (
    name: string,
    description: string,
    action: (dataDir: string, options: JsonOption) => Promise<void>,
  ): void => {
    addCommand(runtime, name, description).action(async (options: JsonOption) => {
      const note = await separateRuntimeNote()
      if (note !== undefined) writeLine(process.stderr, `Note: ${note}`)
      await action(locationsOf(process.env).dataDir, options)
    })
  }

  add('status', 'say whether it is running', async (dataDir, options) => {
    const status = await runtimeStatus(dataDir)
    const text = status.running
      ? `Running: version ${status.version}, process ${status.pid}${status.embedded ? ' (embedded)' : ''}, ${status.agents} live agent(s), on ${dataDir}`
      : `Not running on ${dataDir}`
    print(options, status, text)
  })

  add('start', 'run it in the foreground, until Ctrl-C or "runtime stop"', async (dataDir, options) => {
    const release = releaseOf(entry)
    makeDataDir(dataDir)
    keepBuild(dataDir)
    const { startRuntime } = await importKept('compose.js', () => import('../compose.ts'))
    const daemon = await startRuntime({ dataDir, release, kind: 'foreground' })
    if (!daemon)
      throw new Refusal(
        'UNAVAILABLE',
        `A runtime is already running on ${dataDir}. Run "subagent-mcp runtime stop" first.`,
      )
    const running = runUntilStopped(daemon)
    print(
      options,
      { running: true, pid: process.pid, version: release.version },
      `Running in process ${process.pid} on ${dataDir}`,
    )
    await running
  })

  add('stop', 'settle its agents as aborted, also those that wait to go on, and end it', async (dataDir, options) => {
    const { pid, embedded } = (await stopRuntime(dataDir)) ?? {}
    if (pid !== undefined && !embedded) await exitOf(pid)
    const left = pid === undefined ? await stopOpenWork(dataDir, entry) : 0
    const absent = `Not running on ${dataDir}${left > 0 ? `. Stopped ${left} agent(s) that waited to go on` : ''}`
    print(options, { running: false }, pid === undefined ? absent : `Stopped the runtime in process ${pid}`)
  })
}
