import { existsSync, mkdirSync, readdirSync, unlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { RuntimeClosing } from '../contract/errors.ts'
import type { Logged } from '../contract/events.ts'
import { type AgentId, isAgentId, shortHash } from '../contract/ids.ts'
import { renameSync, whenFreeSync } from '../util/busy-files.ts'
import { makeFolderIn } from '../util/make-folder.ts'
import { withSpare } from '../util/shortage.ts'
import { diskRefusal, groupCommit, PRIVATE_DIRECTORY, PRIVATE_FILE, syncDirectory } from './durable.ts'
import { encode } from './format.ts'
import { Log } from './log.ts'
import { saltIn } from './salt.ts'

/** Where a session is kept. `workspaceKey` names the folder of one workspace's sessions and catalog. */
export interface SessionKey {
  workspaceKey: string
  id: AgentId
}

/** A marker names the parent too, so that the parent is told even if the log's header is lost. */
export interface Marker extends SessionKey {
  parentId: AgentId | undefined
}

const DRAFT = 'draft'

/** Cached, since every call asks for its workspace's key several times. */
const workspaceKeys = new Map<string, string>()

export function workspaceKeyOf(workspace: string): string {
  const workspaceKey = workspaceKeys.get(workspace) ?? shortHash(workspace)
  workspaceKeys.set(workspace, workspaceKey)
  return workspaceKey
}

function namesIn(directory: string): string[] {
  return existsSync(directory) ? withSpare(() => readdirSync(directory)) : []
}

function discard(path: string): void {
  try {
    whenFreeSync(() => unlinkSync(path))
  } catch {
    // A leftover file is harmless: it only gives the next recovery one more entry to check.
  }
}

/**
 * The data directory. An empty marker in `open/` names each session that is live or has undelivered
 * notices, so that recovery reads those and no others.
 */
export class Store {
  private readonly markers: string
  private readonly running: string
  private readonly suspended: string
  private sealed = false
  private loadedSalt?: Promise<string>
  private readonly folderSyncs = new Map<string, () => Promise<void>>()
  private readonly ancestorSyncs = new Map<string, Promise<unknown>>()

  /** `isTaken` says whether another runtime has got the data directory's lock. */
  constructor(
    readonly dataDir: string,
    private readonly isTaken: () => boolean = () => false,
  ) {
    this.markers = join(dataDir, 'open')
    this.running = join(dataDir, 'running')
    this.suspended = join(dataDir, 'suspended')
  }

  /** Once it is sealed, the files may be another runtime's, and nothing more is written. */
  get isSealed(): boolean {
    return (this.sealed ||= this.isTaken())
  }

  seal(): void {
    this.sealed = true
  }

  checkOpen(): void {
    if (this.isSealed) throw new RuntimeClosing()
  }

  /** For fingerprints. It is on disk before a log needs it. */
  salt(): Promise<string> {
    this.checkOpen()
    return (this.loadedSalt ??= saltIn(this.dataDir).catch((error: unknown) => {
      this.loadedSalt = undefined
      throw error
    }))
  }

  sessionsOf(workspaceKey: string): string {
    return join(this.dataDir, 'workspaces', workspaceKey, 'sessions')
  }

  catalogOf(workspaceKey: string): string {
    return join(this.dataDir, 'workspaces', workspaceKey, 'catalog.json')
  }

  ledgerOf(workspaceKey: string): string {
    return join(this.dataDir, 'workspaces', workspaceKey, 'ledger')
  }

  folderRecordOf(workspaceKey: string): string {
    return join(this.dataDir, 'workspaces', workspaceKey, 'folder.json')
  }

  idScopesOf(workspaceKey: string): string {
    return join(this.dataDir, 'workspaces', workspaceKey, 'id-scopes.json')
  }

  pathOf({ workspaceKey, id }: SessionKey): string {
    return join(this.sessionsOf(workspaceKey), `${id}.jsonl`)
  }

  has(key: SessionKey): boolean {
    return existsSync(this.pathOf(key))
  }

  hasAnywhere(id: AgentId): boolean {
    return this.workspaceKeyWith(id) !== undefined
  }

  workspaceKeyWith(id: AgentId): string | undefined {
    return this.workspaceKeys().find((workspaceKey) => this.has({ workspaceKey, id }))
  }

  workspaceKeys(): string[] {
    return namesIn(join(this.dataDir, 'workspaces'))
  }

  idsIn(workspaceKey: string): AgentId[] {
    const logs = namesIn(this.sessionsOf(workspaceKey)).filter((name) => name.endsWith('.jsonl'))
    return logs.map((name) => name.slice(0, -'.jsonl'.length)).filter(isAgentId)
  }

  /** The log appears whole or not at all, and marked. */
  create(marker: Marker, events: readonly Logged[]): Log {
    this.checkOpen()
    const path = this.pathOf(marker)
    const draft = join(this.markers, `${marker.workspaceKey}.${marker.id}.${DRAFT}`)
    try {
      this.makeRoomFor(marker.workspaceKey)
      this.writeMarker(marker)
      withSpare(() => writeFileSync(draft, encode(events), { mode: PRIVATE_FILE }))
      renameSync(draft, path)
    } catch (error) {
      for (const leftover of [draft, this.markerOf(marker)]) discard(leftover)
      throw diskRefusal(path, error)
    }
    const log = new Log(path, events.length)
    this.syncNames(marker, log)
    return log
  }

  makeRoomFor(workspaceKey: string): void {
    if (makeFolderIn(this.dataDir, this.sessionsOf(workspaceKey))) this.ancestorSyncs.delete(workspaceKey)
  }

  /** Files a log and its marker under another workspace, as far as that is not done. */
  rekey(old: SessionKey, workspaceKey: string): void {
    for (const name of namesIn(this.markers)) {
      const [key, id, ...rest] = name.split('.')
      if (key === old.workspaceKey && id === old.id)
        renameSync(join(this.markers, name), join(this.markers, [workspaceKey, id, ...rest].join('.')))
    }
    if (this.has(old)) renameSync(this.pathOf(old), this.pathOf({ ...old, workspaceKey }))
  }

  /** Makes the names of a workspace's files durable. */
  async syncWorkspace(workspaceKey: string): Promise<void> {
    this.ancestorSyncs.delete(workspaceKey)
    const folders = [this.sessionsOf(workspaceKey), this.ledgerOf(workspaceKey), this.markers].filter(existsSync)
    await Promise.all([...folders.map((folder) => this.syncFolder(folder)), this.syncAncestors(workspaceKey)])
  }

  mark(marker: Marker, log: Log): void {
    this.checkOpen()
    try {
      this.writeMarker(marker)
    } catch (error) {
      throw diskRefusal(this.markerOf(marker), error)
    }
    log.dependOn(Promise.all([this.syncFolder(this.markers), this.syncAncestors(marker.workspaceKey)]))
  }

  /** Makes the log's next sync also cover the directory entries of the log and its marker. */
  syncNames({ workspaceKey }: SessionKey, log: Log): void {
    log.dependOn(
      Promise.all([
        this.syncFolder(this.sessionsOf(workspaceKey)),
        this.syncFolder(this.markers),
        this.syncAncestors(workspaceKey),
      ]),
    )
  }

  unmark(marker: Marker): void {
    if (!this.isSealed) discard(this.markerOf(marker))
  }

  /** The root's children that are live or have unread notices. Changes nothing, so any process may ask. */
  markedChildrenOf(workspaceKey: string): string[] {
    const names = namesIn(this.markers).map((name) => name.split('.'))
    return names.flatMap(([key, id = '', parent]) => (key === workspaceKey && parent === undefined ? [id] : []))
  }

  /** Also clears away what a start left behind when it was cut off before its log appeared. */
  marked(): Marker[] {
    return namesIn(this.markers).flatMap((name) => {
      const [workspaceKey = '', id = '', last = ''] = name.split('.')
      if (!isAgentId(id)) return []
      if (last !== DRAFT && this.has({ workspaceKey, id }))
        return [{ workspaceKey, id, parentId: isAgentId(last) ? last : undefined }]
      discard(join(this.markers, name))
      return []
    })
  }

  /** Notes that a runtime is at work here. Returns how the one before it ended. */
  beginRun(): 'crash' | 'suspension' | 'stop' {
    const wasSuspended = existsSync(this.suspended)
    discard(this.suspended)
    if (existsSync(this.running)) return 'crash'
    try {
      mkdirSync(this.dataDir, { recursive: true, mode: PRIVATE_DIRECTORY })
      writeFileSync(this.running, '', { mode: PRIVATE_FILE })
    } catch {
      // What is stored must stay readable on a full disk.
    }
    return wasSuspended ? 'suspension' : 'stop'
  }

  /** Notes that this runtime leaves its work open on purpose. Call it before `endRun`. */
  suspendRun(): void {
    try {
      if (!this.isSealed) renameSync(this.running, this.suspended)
    } catch {
      // The next runtime then takes it for a crash.
    }
  }

  endRun(): void {
    if (!this.isSealed) discard(this.running)
  }

  private markerOf({ workspaceKey, id, parentId }: Marker): string {
    return join(this.markers, [workspaceKey, id, ...(parentId ? [parentId] : [])].join('.'))
  }

  private writeMarker(marker: Marker): void {
    if (makeFolderIn(this.dataDir, this.markers)) this.ancestorSyncs.clear()
    withSpare(() => writeFileSync(this.markerOf(marker), '', { mode: PRIVATE_FILE }))
  }

  /** Syncs the folders above a workspace's sessions, once: whoever made them may not have got that far. */
  private syncAncestors(workspaceKey: string): Promise<unknown> {
    const known = this.ancestorSyncs.get(workspaceKey)
    if (known) return known
    const folder = dirname(this.sessionsOf(workspaceKey))
    const synced = Promise.all([
      ...[folder, dirname(folder), this.dataDir].map((directory) => this.syncFolder(directory)),
      // The data directory's parent is the user's, and we may have no right to open it.
      this.syncFolder(dirname(this.dataDir)).catch(() => {}),
    ])
    this.ancestorSyncs.set(workspaceKey, synced)
    synced.catch(() => this.ancestorSyncs.delete(workspaceKey))
    return synced
  }

  private syncFolder(directory: string): Promise<void> {
    const commit = this.folderSyncs.get(directory) ?? groupCommit(() => syncDirectory(directory))
    this.folderSyncs.set(directory, commit)
    return commit()
  }
}
