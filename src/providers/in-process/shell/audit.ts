// Looks at what a sandboxed command has done: quarantines what it may not create, and reports what was refused and what
// changed. A background command is looked at many times, and each thing is reported once.

import { basename, join, sep } from 'node:path'
import { isWithin } from '../../../runtime/util/paths.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { howToReach, mayReach } from '../../domains.ts'
import type { ToolContext, Workspace } from '../workspace/define.ts'
import { changedFiles, refusedWrites } from './changes.ts'
import { notIgnored } from './git-exclude.ts'
import type { PathRules } from './mounts.ts'
import { isFilled } from './placeholders.ts'
import type { Proxy } from './proxy.ts'
import { identityOf, quarantineNewEntries } from './quarantine.ts'
import type { ExitStatus } from './run.ts'
import type { DirectoryScan } from './scan.ts'
import type { Writes } from './writes.ts'

interface Subject {
  workspace: Workspace
  call: ToolContext
  rules: PathRules
  proxy: Proxy
  /** Each scanned root as it was before the command. */
  before: Map<string, DirectoryScan>
  /** Grows while the command runs. Only Linux has it. */
  writes?: Writes
  /** When the command began, by the file system's clock, so that it compares with the times of files. */
  sinceMs: number
  /** Takes what the model must know besides the output. */
  tell: (note: string) => void
}

const MAX_LISTED = 10
const MAX_CHANGED = 1000

export class Audit {
  /** Each scanned root as it was last seen. */
  readonly latest: Map<string, DirectoryScan>
  private readonly mounted: Map<string, string | undefined>
  private readonly filledBefore: Set<string>
  private readonly reported = new Set<string>()
  private last: Promise<unknown> = Promise.resolve()
  private isFinished = false

  /** Make it just before the command starts. */
  constructor(private readonly subject: Subject) {
    this.latest = new Map(subject.before)
    this.mounted = new Map(subject.rules.readOnly.map((path) => [path, identityOf(path)]))
    this.filledBefore = new Set(subject.rules.readOnly.filter(isFilled))
  }

  /**
   * For a command that is still running. Returns a protected path, as the model names it, that its mounts do not cover
   * because someone else has made or replaced it since. The patterns of macOS cover those too.
   */
  async guard(): Promise<string | undefined> {
    if (!this.subject.writes) return undefined
    return this.inTurn(async () => {
      const appeared = (await this.quarantine()).find((path) => !this.isUnderMount(path))
      const path =
        appeared ??
        [...this.mounted].find(
          ([each, identity]) => identityOf(each) !== identity || (isFilled(each) && !this.filledBefore.has(each)),
        )?.[0]
      return path && this.subject.call.show(path)
    })
  }

  /** Give `exitStatus` once the command has ended. Later calls do nothing. */
  async report(exitStatus?: ExitStatus): Promise<void> {
    await this.inTurn(async () => {
      this.isFinished = exitStatus !== undefined
      const remaining = await this.quarantine()
      this.reportRefusedWrites(exitStatus)
      this.reportRefusedAddresses()
      this.reportAppeared(remaining)
      await this.recordChanges()
    })
  }

  private inTurn<Result>(look: () => Promise<Result>): Promise<Result | undefined> {
    const result = this.last.then(() => (this.isFinished ? undefined : look()))
    this.last = result.catch(() => {})
    return result
  }

  /** As a placeholder is that the user has filled. */
  private isUnderMount(path: string): boolean {
    return [...this.mounted.keys()].some((each) => isWithin(each, path))
  }

  private unreported(kind: string, paths: string[]): string[] {
    const fresh = paths.filter((path) => !this.reported.has(`${kind} ${path}`))
    for (const path of fresh) this.reported.add(`${kind} ${path}`)
    return fresh
  }

  /** Returns the new protected paths that it left, as someone else's. */
  private async quarantine(): Promise<string[]> {
    const { before, rules, writes, call, tell } = this.subject
    const [moves, left]: [string[], string[]] = [[], []]
    for (const [root, scan] of before) {
      const evidence = writes && { writes, mounted: this.mounted }
      const found = await quarantineNewEntries(root, rules.hidden, scan, evidence, this.latest.get(root))
      this.latest.set(root, found.after)
      for (const [from, to] of found.renamed) moves.push(`${call.show(from)} (renamed to ${basename(to)})`)
      left.push(...found.remaining)
    }
    const listed = moves.slice(0, MAX_LISTED)
    for (const move of listed) call.denied(move)
    if (listed.length > 0)
      tell(
        `You may not create ${ellipsize(listed.join(', '), 300)}: git, a host, an agent or a shell would run commands from it. For a test, use $TMPDIR.`,
      )
    return left
  }

  private reportRefusedWrites(exitStatus: ExitStatus = 0): void {
    const { writes, rules, call, tell } = this.subject
    // `git diff` tries to refresh the index and succeeds without, so that refusal is not worth reporting.
    const isNotable = (path: string): boolean => exitStatus !== 0 || basename(path) !== 'index.lock'
    const paths = this.unreported('refused', writes ? refusedWrites(writes, rules).filter(isNotable) : [])
    const [first] = paths
    if (first === undefined) return
    for (const path of paths.slice(0, MAX_LISTED)) call.denied(call.show(path))
    const more = paths.length > 1 ? ` and ${paths.length - 1} more` : ''
    const why = call.policy.write(first).why ?? 'it is protected from commands.'
    tell(`You may not write ${ellipsize(call.show(first), 200)}${more}: ${why}`)
  }

  private reportRefusedAddresses(): void {
    const { proxy, workspace, call, tell } = this.subject
    const listed = [...proxy.refused].slice(0, MAX_LISTED)
    proxy.refused.clear()
    for (const address of listed) call.denied(`network ${address}`)
    // A job may have been refused a host before that was granted.
    const closed = listed.filter((address) => {
      const colon = address.lastIndexOf(':')
      return !mayReach(workspace, address.slice(0, colon), Number(address.slice(colon + 1)))
    })
    if (closed.length === 0) return
    tell(`You may not reach ${ellipsize(closed.join(', '), 200)}. ${howToReach(workspace, 'a host')}`)
  }

  private reportAppeared(paths: string[]): void {
    const { workspace, call } = this.subject
    const names = this.unreported('appeared', paths).map((path) => call.show(path))
    if (names.length === 0) return
    const text = `Configuration from which git, a host, an agent or a shell runs commands appeared while one of its commands ran: ${ellipsize(names.join(', '), 500)}. If it is not yours, check it before you use that folder.`
    workspace.record({ type: 'note', text })
  }

  /** Only in the child's own folder, and in those that it was granted. */
  private async recordChanges(): Promise<void> {
    const { before, writes, sinceMs, workspace } = this.subject
    const { cwd, context, grants } = workspace
    if (workspace.ignoresChanges || !writes) return
    const changed = [...before].flatMap(([root, scan]) =>
      changedFiles(scan, this.latest.get(root) ?? scan, writes, sinceMs),
    )
    const files: string[] = []
    for (const folder of [cwd, ...(grants?.write ?? [])]) {
      const prefix = join(folder, sep)
      const inside = [...new Set(changed.filter((path) => path.startsWith(prefix)))]
      for (const file of await notIgnored(this.unreported('changed', inside), folder, context.env)) files.push(file)
    }
    if (files.length > 0) workspace.record({ type: 'changed', files: files.slice(0, MAX_CHANGED) })
    if (files.length <= MAX_CHANGED) return
    workspace.record({
      type: 'note',
      text: `A command changed ${files.length} files, of which ${MAX_CHANGED} are listed.`,
    })
  }
}
