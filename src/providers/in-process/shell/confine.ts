import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import {
  cleanupBwrapMountPoints,
  linuxGetCwdMandatoryDenyPaths,
  wrapCommandWithSandboxLinux,
} from '@anthropic-ai/sandbox-runtime/dist/sandbox/linux-sandbox-utils.js'
import { wrapCommandWithSandboxMacOS } from '@anthropic-ai/sandbox-runtime/dist/sandbox/macos-sandbox-utils.js'
import { homeOf, isWithin } from '../../../runtime/util/paths.ts'
import { PROTECTED_NAMES, type Scope } from '../../policy.ts'
import { realPathOrSelf } from '../../real-path.ts'
import { holdPlaces } from './placeholders.ts'
import type { Programs } from './programs.ts'
import type { Proxy } from './proxy.ts'

// These are the layer below the library's SandboxManager, which has one list of domains for the whole process,
// drops a path that has a bracket in it, and leaves a socat running after `kill -9`.

/** What one command may touch. All are real paths. */
export interface Bounds {
  /** Absent if it may write only to `temporary`. */
  root?: string
  temporary: string
  /** Under `root`. They need not exist. */
  readOnly: string[]
  hidden: string[]
  /** Readable although they lie in a hidden folder. */
  exempt: string[]
}

export interface Confinement {
  scope: Scope
  programs: Programs
  bounds: Bounds
  proxy: Proxy
  sockets: { proxy: string; writes: string }
}

/** Registers what must be undone once the command has ended. */
export type Afterwards = (undo: () => void) => void

// The library starts the relay to the proxy in the background, and a quick command would find nobody there.
const AWAIT_RELAY = 'for _ in {1..500}; do { : </dev/tcp/127.0.0.1/3128; } 2>/dev/null && break; sleep 0.01; done'

const MAC_DEVICES = ['stdout', 'stderr', 'null', 'tty', 'dtracehelper', 'autofs_nowait'].map((name) => `/dev/${name}`)

/** The line of shell words that runs `script` in the sandbox. */
export async function confine(script: string, given: Confinement, afterwards: Afterwards): Promise<string> {
  const { scope, programs, bounds, proxy, sockets } = given
  const { root, temporary, hidden, exempt } = bounds
  const writable = root ? [root, temporary] : [temporary]
  const shared = {
    needsNetworkRestriction: true,
    commandId: 'shell',
    proxyAuthToken: proxy.token,
    binShell: programs.bash,
  }

  if (!programs.linux) {
    const odd = [...writable, ...bounds.readOnly, ...hidden, ...exempt].find((path) => /[*?[\]]/.test(path))
    if (odd) throw new Error(`The sandbox of macOS would take ${odd} for a pattern. Use the file tools instead.`)
    const anywhere = root ? PROTECTED_NAMES.map((name) => join(root, '**', name)) : []
    return wrapCommandWithSandboxMacOS({
      ...shared,
      command: script,
      httpProxyPort: proxy.port,
      readConfig: { denyOnly: hidden, allowWithinDeny: exempt },
      writeConfig: { allowOnly: [...writable, ...MAC_DEVICES], denyWithinAllow: [...bounds.readOnly, ...anywhere] },
    })
  }

  if (root) {
    const home = realPathOrSelf(homeOf(scope.context.env))
    const settingsFile = realPathOrSelf(scope.context.settingsFile)
    // The library guards some names in this process's directory too, and its own placeholders are files that git sees.
    const places = [...bounds.readOnly, ...linuxGetCwdMandatoryDenyPaths().map(realPathOrSelf)].filter(
      (path) => isWithin(root, path) && !bounds.readOnly.some((other) => other !== path && isWithin(other, path)),
    )
    // Their readers would fail on a folder.
    afterwards(holdPlaces(root, places, (path) => path === settingsFile || dirname(path) === home))
  }
  // Opening a whole worktree for reading covers the writable folder in it. Hiding that folder has it bound anew.
  const rebound = root && exempt.some((folder) => folder !== root && isWithin(folder, root)) ? [root] : []
  const line = await wrapCommandWithSandboxLinux({
    ...shared,
    command: `${AWAIT_RELAY}; ${script}`,
    httpSocketPath: sockets.proxy,
    socksSocketPath: sockets.proxy,
    observeSocketPath: sockets.writes,
    // The sandbox has a /proc of its own.
    readConfig: { denyOnly: [...hidden.filter((path) => path !== '/proc'), ...rebound], allowWithinDeny: exempt },
    writeConfig: {
      allowOnly: writable,
      denyWithinAllow: bounds.readOnly.filter((path) => existsSync(path) && !hidden.includes(path)),
    },
    bwrapPath: programs.linux.bwrap,
    socatPath: programs.linux.socat,
    seccompConfig: { applyPath: programs.linux.seccomp },
    // It would search this process's directory for protected names. We have searched the child's.
    ripgrepConfig: { command: '/bin/sh', args: ['-c', 'exit 1'] },
  })
  afterwards(() => cleanupBwrapMountPoints())
  return line
}
