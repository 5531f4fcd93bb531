// Stops a child whose folder or workspace is moved, deleted or replaced under it, on every driver.

import { setMaxListeners } from 'node:events'
import { existsSync } from 'node:fs'
import type { Fact } from '../contract/events.ts'
import type { Launch, Outcome, Turn } from '../contract/provider.ts'
import { worktreeAround } from '../git/layout.ts'
import { type Fate, type HeldFolder, holdFolder } from '../util/held-folder.ts'
import { realFolder } from '../util/paths.ts'

/** For a child that logs nothing meanwhile. Each step is checked as it is logged. */
const LOOK_EVERY_MS = 500

/** `parks` keeps the inbox for later: its messages would all fail in the same way. */
export type Halt = Outcome & { parks: true }

function describe(fate: Fate): string {
  if (fate.was === 'moved') return `was moved to ${fate.to}`
  return fate.was === 'replaced' ? 'was replaced by another folder' : `was ${fate.was}`
}

function fixFor(fate: Fate, isWorkspace: boolean): string {
  if (fate.was === 'replaced') return 'Its earlier changes may not be in the new one. Send a message to go on there.'
  const restore = 'Put the folder back and send a message'
  if (!isWorkspace || fate.was === 'deleted') return `${restore}, or start a new agent.`
  return `${restore}, or open the host in the new folder: the agent follows it there, and a message continues it.`
}

function byPath(path: string): HeldFolder {
  return { fate: () => (existsSync(path) ? undefined : { was: 'moved or deleted' }), release() {} }
}

/** One for each activation, so that a worker which is opened again does not take a new folder for its own. */
export class FolderWatch {
  private folders?: { name: 'workspace' | 'folder' | 'worktree' | 'repository'; path: string; held: HeldFolder }[]
  /** The tool calls that have no result yet. */
  private readonly calls = new Set<string>()

  /** Only the first call counts. */
  begin({ context: { workspace, dataDir }, descriptor }: Pick<Launch, 'context' | 'descriptor'>): void {
    if (this.folders) return
    this.folders = [{ name: 'workspace', path: workspace, held: holdFolder(workspace) }]
    const { cwd } = descriptor
    const repository = descriptor.worktree?.repository
    if (repository !== undefined) this.folders.push({ name: 'repository', path: repository, held: byPath(repository) })
    const worktree = worktreeAround(cwd, realFolder(dataDir) ?? dataDir)
    // We make a worktree anew, and git its folders, so only a lack of it counts.
    if (worktree !== undefined) this.folders.push({ name: 'worktree', path: worktree, held: byPath(worktree) })
    else if (cwd !== workspace) this.folders.push({ name: 'folder', path: cwd, held: holdFolder(cwd) })
  }

  /** How a turn must end, if it cannot go on. */
  halt(): Halt | undefined {
    for (const { name, path, held } of this.folders ?? []) {
      const fate = held.fate()
      // A call may delete the child's folder and make it again, as a generator or a switch of branches does.
      if (!fate || (name === 'folder' && this.calls.size > 0 && fate.was !== 'moved')) continue
      const diagnostic = `Its ${name} ${path} ${describe(fate)}, so it was stopped, and its work may be unfinished. ${fixFor(fate, name === 'workspace')}`
      return { stopReason: 'error', diagnostic, parks: true }
    }
    return undefined
  }

  /** A folder that its own calls have put in the place of the old one is the child's from now on. */
  private endCalls(ids: readonly string[]): void {
    const ended = ids.filter((id) => this.calls.delete(id))
    const own = this.folders?.find(({ name }) => name === 'folder')
    if (ended.length === 0 || own?.held.fate()?.was !== 'replaced') return
    own.held.release()
    own.held = holdFolder(own.path)
  }

  private step(fact: Fact, look: () => void): void {
    if (fact.type === 'tool-result') this.endCalls([fact.id])
    else if (fact.type !== 'assistant') return
    look()
    if (fact.type === 'assistant') for (const part of fact.parts) if (part.type === 'tool-call') this.calls.add(part.id)
  }

  /** Whatever the driver then says of its turn, the parent hears the true cause. */
  async during(turn: Turn, run: (watched: Turn) => Promise<Outcome>): Promise<Outcome> {
    let halt = this.halt()
    if (halt) return halt
    const stop = new AbortController()
    setMaxListeners(Infinity, stop.signal)
    const passOn = (): void => stop.abort(turn.signal.reason)
    const look = (): void => {
      halt ??= this.halt()
      if (halt) stop.abort(new Error(halt.diagnostic))
    }
    const record: Turn['record'] = (fact) => {
      turn.record(fact)
      this.step(fact, look)
    }
    if (turn.signal.aborted) passOn()
    turn.signal.addEventListener('abort', passOn)
    const timer = setInterval(look, LOOK_EVERY_MS).unref()
    try {
      const outcome = await run({ ...turn, signal: stop.signal, record }).finally(() => this.endCalls([...this.calls]))
      halt ??= this.halt()
      return halt ? { output: outcome?.output, ...halt } : outcome
    } catch (error) {
      halt ??= this.halt()
      if (halt) return halt
      throw error
    } finally {
      clearInterval(timer)
    }
  }

  close(): void {
    for (const { held } of this.folders ?? []) held.release()
  }
}
