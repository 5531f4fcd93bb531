// Wraps a command in the operating system's sandbox: bubblewrap on Linux, Seatbelt on macOS.

import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { homeOf, isWithin } from '../../../runtime/util/paths.ts'
import { PROTECTED_NAMES, type Scope } from '../../policy.ts'
import { realPathOrSelf } from '../../real-path.ts'
import { loadSandboxModule } from '../../sandbox-runtime.ts'
import { holdPlaceholders } from './placeholders.ts'
import type { ShellPrograms } from './programs.ts'
import type { Proxy } from './proxy.ts'

/** What one command may touch. All are real paths. */
export interface PathRules {
  /** The folders that it may write to, besides `temporary`. */
  roots: string[]
  temporary: string
  /** Paths under `roots` that it may not write to. They need not exist. */
  readOnly: string[]
  /** Paths that it may neither read nor write. */
  hidden: string[]
  /** Readable although they lie in a hidden folder. */
  exempt: string[]
}

export interface ConfineOptions {
  scope: Scope
  programs: ShellPrograms
  rules: PathRules
  proxy: Proxy
  sockets: { proxy: string; writes: string }
}

/** Registers what must be undone once the command has ended. */
export type AddCleanup = (undo: () => void) => void

// Waits for the relay to the proxy. The library starts that in the background, so a quick command could get ahead of
// it.
const AWAIT_RELAY = 'for _ in {1..500}; do { : </dev/tcp/127.0.0.1/3128; } 2>/dev/null && break; sleep 0.01; done'

const MAC_DEVICES = ['stdout', 'stderr', 'null', 'tty', 'dtracehelper', 'autofs_nowait'].map((name) => `/dev/${name}`)

/** Returns the shell command line that runs `script` in the sandbox. */
export async function confine(script: string, options: ConfineOptions, addCleanup: AddCleanup): Promise<string> {
  const { scope, programs, rules, proxy, sockets } = options
  const { roots, temporary, hidden, exempt } = rules
  const writable = [...roots, temporary]
  const shared = {
    needsNetworkRestriction: true,
    commandId: 'shell',
    proxyAuthToken: proxy.token,
    binShell: programs.bash,
  }

  if (!programs.linux) {
    const globLike = [...writable, ...rules.readOnly, ...hidden, ...exempt].find((path) => /[*?[\]]/.test(path))
    if (globLike)
      throw new Error(`The sandbox of macOS would take ${globLike} for a pattern. Use the file tools instead.`)
    const protectedAtAnyDepth = roots.flatMap((root) => PROTECTED_NAMES.map((name) => join(root, '**', name)))
    const { wrapCommandWithSandboxMacOS } = await loadSandboxModule.macOs()
    return wrapCommandWithSandboxMacOS({
      ...shared,
      command: script,
      httpProxyPort: proxy.port,
      readConfig: { denyOnly: hidden, allowWithinDeny: exempt },
      writeConfig: {
        allowOnly: [...writable, ...MAC_DEVICES],
        denyWithinAllow: [...rules.readOnly, ...protectedAtAnyDepth],
      },
    })
  }

  const { cleanupBwrapMountPoints, linuxGetCwdMandatoryDenyPaths, wrapCommandWithSandboxLinux } =
    await loadSandboxModule.linux()
  for (const root of roots) {
    const home = realPathOrSelf(homeOf(scope.context.env))
    const settingsFile = realPathOrSelf(scope.context.settingsFile)
    // The library also protects some names in this process's directory. We make those placeholders first, because its
    // own are files, which git would list.
    const placeholders = [...rules.readOnly, ...linuxGetCwdMandatoryDenyPaths().map(realPathOrSelf)].filter(
      (path) => isWithin(root, path) && !rules.readOnly.some((other) => other !== path && isWithin(other, path)),
    )
    // The settings file and the home's dotfiles get a file as their placeholder: programs that read them would fail on
    // a folder.
    addCleanup(holdPlaceholders(root, placeholders, (path) => path === settingsFile || dirname(path) === home))
  }
  // Mounting a whole worktree read-only also covers the writable folder inside it. Listing that folder as hidden makes
  // the library mount it again, writable.
  const remounted = roots.filter((root) => exempt.some((folder) => folder !== root && isWithin(folder, root)))
  const line = await wrapCommandWithSandboxLinux({
    ...shared,
    command: `${AWAIT_RELAY}; ${script}`,
    httpSocketPath: sockets.proxy,
    socksSocketPath: sockets.proxy,
    observeSocketPath: sockets.writes,
    // The sandbox has a /proc of its own.
    readConfig: { denyOnly: [...hidden.filter((path) => path !== '/proc'), ...remounted], allowWithinDeny: exempt },
    writeConfig: {
      allowOnly: writable,
      denyWithinAllow: rules.readOnly.filter((path) => existsSync(path) && !hidden.includes(path)),
    },
    bwrapPath: programs.linux.bwrap,
    socatPath: programs.linux.socat,
    seccompConfig: { applyPath: programs.linux.seccomp },
    // Turns off the library's search for protected names. It would search this process's directory, and we have already
    // scanned the child's.
    ripgrepConfig: { command: '/bin/sh', args: ['-c', 'exit 1'] },
  })
  addCleanup(() => cleanupBwrapMountPoints())
  return line
}
