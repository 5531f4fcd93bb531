import type { EventOf } from '../contract/events.ts'
import { renamedPath } from '../util/folder-identity.ts'
import type { Session } from './state.ts'

/** The earlier events keep the old paths. What is still acted on gets the new ones. */
export function foldMove(session: Session, event: EventOf<'moved'>): void {
  const move = (path: string): string => renamedPath(path, event)
  const moveWorktree = (old: Session['worktree']): Session['worktree'] =>
    old && {
      ...old,
      repository: move(old.repository),
      path: move(old.path),
      checkout: old.checkout && move(old.checkout),
      source: old.source && move(old.source),
    }
  const { header, descriptor } = session
  session.header = { ...header, workspace: event.workspace }
  session.descriptor = {
    ...descriptor,
    cwd: move(descriptor.cwd),
    worktree: moveWorktree(descriptor.worktree),
    moved: { from: event.from, to: event.to, firstCwd: descriptor.moved?.firstCwd ?? descriptor.cwd },
  }
  session.worktree = moveWorktree(session.worktree)
  session.written = new Set([...session.written].map(move))
  for (const request of session.requests.values())
    if ('write' in request.access) request.access = { write: move(request.access.write) }
  // The servers of the old path cannot reach it any more, so its notices go to whoever waits next.
  session.listeners.clear()
  for (const { dueTo } of session.outbox) dueTo.clear()
}
