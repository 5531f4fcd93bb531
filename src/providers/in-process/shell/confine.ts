// Wraps a command in the operating system's sandbox: bubblewrap on Linux, Seatbelt on macOS.

import { join } from 'node:path'
import { PROTECTED_NAMES } from '../../protected-places.ts'
import { loadSandboxModule } from '../../sandbox-runtime.ts'
import { bwrapMounts, deferMounts, type PathRules, planMounts } from './mounts.ts'
import type { Network } from './network.ts'
import type { LinuxPrograms, PosixPrograms } from './programs.ts'
import type { CommandLine } from './run.ts'

export interface ConfineOptions {
  cwd: string
  programs: PosixPrograms
  rules: PathRules
  network: Network
  /** For macOS, where a command that may listen may also reach every local service. */
  opensLoopback: boolean
  /** A private folder for this command alone. */
  folder: string
  /** Where the sandbox of Linux reports the writes that the command tries. */
  writesSocket?: string
}

/** From here on it is quicker to defer the mounts than to give each to bubblewrap. That takes util-linux 2.35. */
const MANY_MOUNTS = 150

/** The library also lists the private ranges, but from the child's network only the proxy leads there. */
const DIRECT = 'localhost,127.0.0.1,::1'

/** The helper itself lies in the data directory, which a command cannot see. */
const SECCOMP_INSIDE = '/dev/.apply-seccomp'

/** /dev/stderr and `>(…)` lead to /dev/fd, which gives a process only what it already has open. */
const MAC_DEVICES = ['fd', 'stdout', 'stderr', 'null', 'tty', 'dtracehelper', 'autofs_nowait'].map(
  (name) => `/dev/${name}`,
)

/** Returns what runs `script` in the sandbox. On Linux, `rules.readOnly` holds only for paths that exist. */
export function confine(script: string, options: ConfineOptions): Promise<CommandLine> {
  const { linux } = options.programs
  return linux ? confineOnLinux(script, linux, options) : confineOnMac(script, options)
}

async function confineOnMac(
  script: string,
  { programs, rules, network, opensLoopback }: ConfineOptions,
): Promise<CommandLine> {
  const { roots, scratch, readOnly, hidden, exempt } = rules
  const protectedAtAnyDepth = roots.flatMap((root) => PROTECTED_NAMES.map((name) => join(root, '**', name)))
  // The patterns cover these. Thousands would not fit in a command line, and one may lie in a folder such as `[id]`.
  const isCovered = (path: string): boolean => PROTECTED_NAMES.some((name) => path.endsWith(`/${name}`))
  const isGlobLike = (path: string): boolean => /[*?[\]]/.test(path)
  const listed = readOnly.filter((path) => !isCovered(path) || (readOnly.length < MANY_MOUNTS && !isGlobLike(path)))
  const globLike = [...roots, ...scratch, ...listed, ...hidden, ...exempt].find(isGlobLike)
  if (globLike)
    throw new Error(`The sandbox of macOS would take ${globLike} for a pattern. Use the file tools instead.`)
  const { wrapCommandWithSandboxMacOS } = await loadSandboxModule.macOs()
  const line = wrapCommandWithSandboxMacOS({
    command: script,
    commandId: 'shell',
    binShell: programs.bash,
    needsNetworkRestriction: true,
    allowLocalBinding: opensLoopback,
    httpProxyPort: network.port,
    proxyAuthToken: network.proxy.token,
    readConfig: { denyOnly: hidden, allowWithinDeny: exempt },
    writeConfig: {
      allowOnly: [...roots, ...scratch, ...MAC_DEVICES],
      denyWithinAllow: [...listed, ...protectedAtAnyDepth],
    },
  })
  return { args: [programs.bash, '--norc', '-p', '-c', `exec ${line}`] }
}

/**
 * Each command gets new mounts, so that they fit the disk as it is now. The library's helper then gives it a process
 * tree of its own, takes Unix sockets away, and reports its writes.
 */
async function confineOnLinux(script: string, linux: LinuxPrograms, options: ConfineOptions): Promise<CommandLine> {
  const { cwd, programs, network, writesSocket } = options
  const { generateProxyEnvVars } = await loadSandboxModule.variables()
  const variables = generateProxyEnvVars(network.port, network.port, undefined, network.proxy.token, true)
  const { mounts, inside } = mountsOf(linux, options)
  const [uid, gid] = [process.geteuid?.(), process.getegid?.()]
  // The helper makes a user namespace, into which root can be mapped only with this capability.
  const user = `--unshare-user --uid ${uid} --gid ${gid} --cap-drop ALL${uid === 0 ? ' --cap-add CAP_SETFCAP' : ''}`
  const isolation = `${user} --unshare-pid --new-session --die-with-parent --dev /dev --proc /proc`.split(' ')
  const bwrap = [linux.bwrap, ...mounts, ...isolation, '--ro-bind', linux.seccomp, SECCOMP_INSIDE, '--chdir', cwd, '--']
  return {
    args: [...network.enter, ...bwrap, ...inside, SECCOMP_INSIDE, programs.bash, '-c', script],
    env: {
      ...Object.fromEntries(variables.map((each) => each.split(/=(.*)/s))),
      NO_PROXY: DIRECT,
      no_proxy: DIRECT,
      ...(writesSocket && { SRT_OBSERVE_SOCK: writesSocket }),
    },
    isContained: true,
  }
}

/** The arguments for bubblewrap, and the start of a command line that makes the other mounts `inside` it. */
function mountsOf(
  { unshare, mount }: LinuxPrograms,
  { cwd, programs, rules, folder }: ConfineOptions,
): { mounts: string[]; inside: string[] } {
  const plan = planMounts(rules)
  if (!unshare || !mount || plan.mounts.length + plan.pins.length < MANY_MOUNTS)
    return { mounts: bwrapMounts(plan), inside: [] }
  const { fstab, rest } = deferMounts(plan, folder)
  // The directory that it began in may now lie under a mount, and would still be writable.
  const script = '"$1" --all --no-mtab --no-canonicalize --fstab "$2" && cd "$3" && shift 3 && exec "$@"'
  const mountAll = [programs.bash, '--norc', '-p', '-c', script, 'bash', mount, fstab, cwd]
  // The first user namespace gives the right to mount. The second takes it away again, and so locks the mounts.
  const asUser = [unshare, `--map-user=${process.geteuid?.()}`, `--map-group=${process.getegid?.()}`]
  return { mounts: bwrapMounts(rest), inside: [unshare, '--map-root-user', '--mount', ...mountAll, ...asUser] }
}
