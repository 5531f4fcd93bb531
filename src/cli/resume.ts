// Has a server that starts go on with the work that its workspace was left with, before its host calls any tool.
import { setTimeout } from 'node:timers/promises'
import { depthOf } from '../config/context.ts'
import { locationsOf } from '../config/locations.ts'
import { findWorkspace, needsRoots } from '../config/workspace.ts'
import { runtimeDirOf } from '../daemon/no-sockets.ts'
import { MAX_UNASKED_MS } from '../runtime/contract/fingerprint.ts'
import { hasUnfinishedWork } from '../runtime/store/unfinished.ts'
import type { HostRoots } from '../tools/mcp/roots.ts'
import type { RootConnection } from './root.ts'

/** The host's handshake and its list of tools come first. */
const AFTER_START_MS = 300

async function connectIfNeeded({ service }: RootConnection, roots: HostRoots | undefined): Promise<void> {
  const [{ env }, cwd] = [process, process.cwd()]
  const dataDir = await runtimeDirOf(locationsOf(env, cwd).dataDir)
  const since = Date.now() - MAX_UNASKED_MS
  // A server inside a child would always find that child's own work.
  if (depthOf(env) > 0 || !hasUnfinishedWork(dataDir, { since })) return
  if (await needsRoots(env, cwd)) await roots?.canBeListed
  // Not the connection's own look-up, which would keep the scratch workspace if the host is not yet ready to answer.
  const { workspace } = await findWorkspace(env, cwd, roots && (() => roots.list()))
  // Any call connects, and this one does nothing else.
  if (hasUnfinishedWork(dataDir, { workspace, since })) await service.markRead({ noticeIds: [] })
}

/** Starts no runtime where there is no such work. */
export function resumeUnfinishedWork(root: RootConnection, roots?: HostRoots): void {
  setTimeout(AFTER_START_MS, undefined, { ref: false })
    .then(() => connectIfNeeded(root, roots))
    // The first tool call meets the same fault, and has someone to tell.
    .catch(() => {})
}
