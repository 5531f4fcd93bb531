// One round's machine as the faults see it: its install, disk, hosts and runtimes.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { runtimeStatus } from '../../../src/daemon/control.ts'
import { RUNTIME_ARGUMENT } from '../../../src/daemon/entry.ts'
import { type Disk, mountDisk } from './disk.ts'
import { Host, Outages } from './host.ts'
import { type Install, installOf } from './install.ts'
import type { Guilt } from './outcomes.ts'
import { markerOf } from './processes.ts'
import { type Site, type Until, until } from './site.ts'

export class Round {
  readonly problems: string[] = []
  readonly counts: Record<string, number> = {}
  readonly outages = new Outages()
  readonly hosts = new Set<Host>()
  /** The workload's. */
  readonly host: Host
  readonly hostile: { workspace: string; guilt: Guilt }[] = []
  readonly install?: Install
  readonly disk?: Disk
  /** Turns false after the last fault, or the first failure. */
  isWorking = true
  /** The runtime that answered last, unless a fault has ended it. */
  private expected?: number
  private readonly ended = new Set<number>()
  private readonly wentUnasked: { pid: number; mayBeOutdated: boolean }[] = []
  private readonly background: Promise<void>[] = []
  private readonly entry: string
  private readonly pids: string

  constructor(
    readonly site: Site,
    { hasDisk, hasInstall, isApart }: Record<'hasDisk' | 'hasInstall' | 'isApart', boolean>,
    server: string,
  ) {
    const { root, dataDir, workspace, env } = site
    mkdirSync(markerOf(root))
    if (hasDisk) this.disk = mountDisk(dataDir)
    if (hasInstall) this.install = installOf(server, join(root, 'install'))
    this.entry = join(root, 'entry.mjs')
    this.pids = join(root, 'pids')
    this.writeEntry(this.install?.entry ?? server, isApart)
    this.host = this.hostIn(workspace, env)
  }

  count(name: string) {
    this.counts[name] = (this.counts[name] ?? 0) + 1
  }

  hostIn(cwd: string, env: Record<string, string>) {
    const host = new Host({ entry: this.entry, env, cwd }, this.outages)
    this.hosts.add(host)
    return host
  }

  async dismiss(host: Host) {
    this.hosts.delete(host)
    await host.close()
  }

  /** Also ends when the round has failed. */
  readonly until: Until = (what, isDone, everyMs) => until(what, () => !this.isWorking || isDone(), everyMs)

  /** A failure of this work ends the round. */
  noting(work: Promise<void>) {
    return work.catch((error) => {
      this.problems.push(String(error))
      this.isWorking = false
    })
  }

  meanwhile(work: Promise<void>) {
    this.background.push(this.noting(work))
  }

  async backgroundDone() {
    await Promise.all(this.background)
  }

  /** Every runtime that was launched, also those that found the lock taken. */
  booted() {
    return readFileSync(this.pids, 'utf8').split('\n').slice(0, -1).map(Number)
  }

  /** Waits for a runtime that no fault has ended, and notes if the last one went by itself. */
  async runtime(waiting = this.until) {
    let pid = 0
    await waiting(
      'a runtime to answer',
      async () => {
        const status = await runtimeStatus(this.site.dataDir).catch(() => undefined)
        pid = status?.running && !this.ended.has(status.pid) ? status.pid : 0
        return pid > 0
      },
      5,
    )
    if (pid > 0 && this.expected !== undefined && pid !== this.expected)
      this.wentUnasked.push({ pid: this.expected, mayBeOutdated: (this.install?.builds() ?? 0) > 1 })
    this.expected = pid || undefined
    return pid
  }

  /** After an upgrade an old server still launches its own build, which leaves in good order for the next newer server. */
  expectNoOtherEnds() {
    for (const { pid, mayBeOutdated } of this.wentUnasked)
      if (!mayBeOutdated || !existsSync(`${this.pids}.left-${pid}`))
        this.problems.push(`The runtime ${pid} ended, though no fault was aimed at it`)
  }

  /** A fault is about to end this runtime. */
  ending(pid: number) {
    this.ended.add(pid)
    this.mayEnd()
  }

  mayEnd() {
    this.expected = undefined
  }

  /**
   * The servers' entry. Their runtimes write down their ids as they boot, so that they can be killed before they
   * answer. With `isApart` each runtime is as if a host with another umask had launched it, so all work needs a runner.
   */
  private writeEntry(server: string, isApart: boolean) {
    const preload = join(this.site.root, 'announce.cjs')
    const text = JSON.stringify
    writeFileSync(this.pids, '')
    writeFileSync(
      preload,
      `if (process.argv.includes(${text(RUNTIME_ARGUMENT)})) {
        require('node:fs').appendFileSync(${text(this.pids)}, process.pid + '\\n')
        process.on('exit', (code) => code || require('node:fs').writeFileSync(${text(this.pids)} + '.left-' + process.pid, ''))
        ${isApart ? 'process.umask(0o022); delete process.env.SUBAGENT_PROCESS_RIGHTS' : ''}
      }`,
    )
    writeFileSync(
      this.entry,
      `${isApart ? 'process.umask(0o027)' : ''}
      process.execArgv.push('--require', ${text(preload)})
      await import(${text(pathToFileURL(server))})`,
    )
  }
}
