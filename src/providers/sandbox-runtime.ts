// The only file that imports the inner modules of @anthropic-ai/sandbox-runtime. They are not its public API, so check
// them on each upgrade, along with its seccomp helper: the path in runtime/util/build.ts, the use in confine.ts.
//
// Its public SandboxManager does not fit: it has one list of domains for the whole process, drops a path that has a
// bracket in it, and leaves a socat running after `kill -9`. Nor does its command line for bubblewrap: that gives each
// command a new network, and refuses a folder with a thousand protected entries.

export {
  matchesDomainPatternWithPort,
  splitDomainPatternPort,
} from '@anthropic-ai/sandbox-runtime/dist/sandbox/domain-pattern.js'
export {
  canonicalizeHost,
  isValidHost,
  resolveParentProxy,
} from '@anthropic-ai/sandbox-runtime/dist/sandbox/parent-proxy.js'

export {
  createResolvedAddressGuard,
  isResolvedAddressDenied,
} from '@anthropic-ai/sandbox-runtime/dist/sandbox/resolved-address-guard.js'

/** The large modules, which only a sandboxed command needs. An ACP agent's worker needs just the exports above. */
export const loadSandboxModule = {
  variables: () => import('@anthropic-ai/sandbox-runtime/dist/sandbox/sandbox-utils.js'),
  macOs: () => import('@anthropic-ai/sandbox-runtime/dist/sandbox/macos-sandbox-utils.js'),
  httpProxy: () => import('@anthropic-ai/sandbox-runtime/dist/sandbox/http-proxy.js'),
}
