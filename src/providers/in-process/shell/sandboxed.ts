// Runs a child's commands in the sandbox, and keeps what they share.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { settingsPlace } from '../../../runtime/contract/extension-form.ts'
import { REQUEST_ACCESS } from '../../../runtime/contract/sandbox.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { room } from '../../../runtime/util/room.ts'
import { domainsOf, grantedServices } from '../../domains.ts'
import { grantedFolders, makeGrantedFolders } from '../../granted-folders.ts'
import type { Policy } from '../../policy.ts'
import { realPathOrSelf, realPathsOf } from '../../real-path.ts'
import type { ToolContext, Workspace } from '../workspace/define.ts'
import { Mistake } from '../workspace/mistake.ts'
import { Audit } from './audit.ts'
import { confine } from './confine.ts'
import type { PathRules } from './mounts.ts'
import { type Network, openNetwork } from './network.ts'
import { holdPlaceholders } from './placeholders.ts'
import type { PosixPrograms } from './programs.ts'
import { type ExitStatus, type RunOptions, redirected, runCommandLine } from './run.ts'
import { type DirectoryScan, scanDirectory } from './scan.ts'
import { observeWrites } from './writes.ts'

export interface ShellCommand {
  /** The shell code that runs the command. */
  script: string
  /** When the command began, by the file system's clock. */
  sinceMs: number
  /** A private folder for this command alone. */
  folder: string
  /** The child's $TMPDIR, which lasts between commands, and any other folder of its caches. */
  scratch: string[]
  runOptions: RunOptions
  /** Takes what the model must know besides the output. */
  tell: (note: string) => void
  /** Is given the means to look at the command while it runs, if it has a sandbox. */
  onStart?: (audit?: Audit) => void
}

/** Writable roots that are not searched for protected names, as node_modules is not: packages have such names. */
const PACKAGE_CACHE = /\/(\.cache|Caches|\.cargo|\.npm|\.gradle|\.m2|\.bun|\.yarn|\.?pnpm(-store)?|go\/pkg)(\/|$)/

const UNOBSERVED =
  "The host's sandbox denies Unix sockets, so its commands ran unobserved: denied, and outside a worktree changed_files, leave out what they wrote. Check with git status."
const NO_ROUTE =
  "Its commands could not reach the allowed domains, since their proxy needs a Unix socket. Allow those in the host's sandbox."

export class ChildSandbox {
  private network?: Promise<Network>
  private commands = 0
  private keepNetwork?: () => void
  /** The last scan of each root, which spares the next one the folders that have not changed. */
  private scans = new Map<string, DirectoryScan>()
  private readonly cacheScans = new Map<string, DirectoryScan>()

  constructor(
    private readonly workspace: Workspace,
    private readonly programs: PosixPrograms,
    private readonly privateFolder: string,
  ) {}

  /** Between commands its network holds nothing but descriptors, so others may have those. */
  async run(command: ShellCommand, call: ToolContext): Promise<ExitStatus> {
    this.keepNetwork?.()
    this.commands++
    try {
      return await this.confined(command, call)
    } finally {
      if (--this.commands === 0) this.keepNetwork = room.offer(() => void this.close())
    }
  }

  /** Call it when no command runs. A later one opens the network again. */
  async close(): Promise<void> {
    this.keepNetwork?.()
    const closing = this.network?.then((network) => network.close().then(() => network))
    this.network = closing
    await closing?.catch(() => {})
  }

  private async confined(command: ShellCommand, call: ToolContext): Promise<ExitStatus> {
    const { workspace, programs } = this
    const { folder, scratch, runOptions, sinceMs, tell } = command
    const { cwd, context } = workspace
    if (call.permit('read', '.') !== cwd)
      throw new Mistake(`${cwd} has been replaced by a link. Say so in your answer.`)
    makeGrantedFolders(workspace)
    const [network, { rules, before }] = await Promise.all([
      this.openNetwork(),
      this.rulesFor(call.policy, scratch, runOptions.signal),
    ])
    await network.forward(grantedServices(workspace))
    const observer = programs.linux && (await observeWrites(join(folder, 'writes')))
    const writesSocket = observer?.isListening ? join(folder, 'writes') : undefined
    let release: (() => Promise<void>) | undefined
    try {
      if (programs.linux) release = await holdPlaceholders(rules.roots, rules.readOnly, context)
      const { proxy } = network
      if (observer && !observer.isListening) workspace.record({ type: 'note', text: UNOBSERVED })
      if (!proxy.isReachable && domainsOf(workspace).length > 0) workspace.record({ type: 'note', text: NO_ROUTE })
      const audit = new Audit({ workspace, call, rules, proxy, before, writes: observer?.writes, sinceMs, tell })
      const opensLoopback = context.settings.allowedDomains.includes('localhost')
      const line = await confine(command.script, { cwd, programs, rules, network, opensLoopback, folder, writesSocket })
      // The scans take time, and a mount would follow a link that another child has put there meanwhile.
      const swapped = rules.roots.find((root) => realPathOrSelf(root) !== root)
      if (swapped !== undefined) throw new Mistake(`${swapped} has been replaced by a link. Say so in your answer.`)
      command.onStart?.(audit)
      const exitStatus = await runCommandLine(redirected(programs.bash, line), runOptions)
      await observer?.finish()
      await audit.report(exitStatus)
      const advice = programs.linux ? undefined : macAdvice(runOptions.output.text(2000), exitStatus, workspace)
      if (advice) tell(advice)
      this.scans = audit.latest
      return exitStatus
    } finally {
      await release?.()
      await observer?.finish()
    }
  }

  /** Opens it anew if it failed, was closed or was killed. */
  private openNetwork(): Promise<Network> {
    const reopen = async (last?: Network): Promise<Network> => {
      if (last?.isUp()) return last
      await last?.close()
      return openNetwork(this.workspace, this.programs, this.privateFolder)
    }
    this.network = this.network ? this.network.then(reopen, () => reopen()) : reopen()
    return this.network
  }

  private async rulesFor(
    policy: Policy,
    scratch: string[],
    signal: AbortSignal,
  ): Promise<{ rules: PathRules; before: Map<string, DirectoryScan> }> {
    const { unreadable: hidden, exempt, gitDirectory } = policy
    const roots = (policy.writeRoots ?? []).filter((root) => existsSync(root))
    const isPackageCache = (root: string): boolean => PACKAGE_CACHE.test(root) && !isWithin(root, this.workspace.cwd)
    const before = new Map<string, DirectoryScan>()
    for (const root of roots.filter((each) => each !== gitDirectory && !isPackageCache(each)))
      before.set(root, await scanDirectory(root, hidden, signal, this.scans.get(root)))
    // What is protected in a granted cache stays so. It is not audited, or new packages would be quarantined.
    for (const root of grantedFolders(this.workspace).filter((each) => roots.includes(each) && isPackageCache(each))) {
      const scan = await scanDirectory(root, hidden, signal, this.cacheScans.get(root))
      this.cacheScans.set(root, scan)
    }
    const isWritable = (path: string): boolean => roots.some((root) => isWithin(root, path))
    const nested = [...before.values(), ...this.cacheScans.values()]
      .flatMap((scan) => [...scan.protectedEntries])
      .flatMap(([path, kind]) => {
        if (!kind.startsWith('link:')) return [path]
        return existsSync(path) ? [realPathOrSelf(path)].filter(isWritable) : []
      })
      // A name that is not UTF-8 cannot be given to the sandbox.
      .filter((path) => !path.includes('\ufffd') || existsSync(path))
    const readOnly = [...new Set([...realPathsOf(policy.protectedPaths()).filter(isWritable), ...nested])]
    return { rules: { roots, scratch, readOnly, hidden, exempt }, before }
  }
}

/** Seatbelt reports its refusals only to the system's log, so these are known by what programs print. */
function macAdvice(output: string, status: ExitStatus, { context, mayAsk, sandbox }: Workspace): string | undefined {
  if (/listen EPERM|bind.*not permitted/i.test(output) && !context.settings.allowedDomains.includes('localhost'))
    return `On macOS a command may listen on a port only if allowedDomains in ${settingsPlace(context)} has "localhost".`
  if (output.includes('sandbox_apply'))
    return 'On macOS no sandbox can start inside another. Give swift --disable-sandbox.'
  if (status === 0 || !/not permitted|EPERM/.test(output)) return undefined
  const where = sandbox === 'read-only' ? '' : 'your directory and '
  const more = mayAsk ? ` For another folder, use ${REQUEST_ACCESS}.` : ''
  return `The sandbox may have refused that. Commands write in ${where}$TMPDIR, not in /tmp, and listen on a port only if allowedDomains has "localhost".${more}`
}
