import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Diff } from '../contract/events.ts'
import { checkDescendant, keyInWorkspace } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { diffOf } from '../git/diff.ts'
import { type Environment, gitInRepository } from '../git/git.ts'
import { tipOf } from '../git/queries.ts'
import { spanOf } from '../git/span.ts'
import { snapshot } from '../git/stage.ts'
import { isCheckedOut } from '../git/worktree.ts'
import type { Session } from '../session/state.ts'
import { answerOf } from '../session/views.ts'
import type { LogIndex } from '../store/log-index.ts'
import { allHandled } from '../util/exhaustive.ts'
import { head } from '../util/text.ts'

type Page = Pick<Replies['read'], 'text' | 'length' | 'files'>

/** Its work so far, committed or not. Once that has landed or was discarded, what it was. */
async function currentDiff(session: Session, index: () => Promise<LogIndex>, env: Environment): Promise<Diff> {
  const { worktree, span, landed, landing, live, descriptor, header } = session
  if (!worktree) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${header.id} has no worktree, so it has no diff. Its settlement lists the files that it changed.`,
    )
  }
  if (landing?.started) return landing.started.diff
  const stored = landed && (await index()).landedDiff
  if (stored && !live) return stored
  const git = await gitInRepository(worktree.repository, env)
  // Its settlement may remove the worktree at any moment.
  const soFar = (): Promise<string | undefined> =>
    snapshot(worktree, descriptor.label, env).catch((error) =>
      isCheckedOut(worktree) ? Promise.reject(error) : undefined,
    )
  const tip = (live && isCheckedOut(worktree) ? await soFar() : undefined) ?? (await tipOf(git, worktree.branch))
  if (tip === undefined) return stored ?? { text: '', files: [] }
  return diffOf(git, await spanOf(git, worktree.base, tip, span))
}

function pageOf(whole: string, offset: number, limit: number): Page {
  return { text: head(whole.slice(offset), limit), length: whole.length }
}

export async function read(
  { agents, live }: Core<'agents' | 'live'>,
  caller: Caller,
  { agentId, view, offset, limit = Infinity, ...rest }: Request<'read'>,
): Promise<Replies['read']> {
  allHandled(rest)
  const key = keyInWorkspace(agents, caller, agentId)
  let indexed: Promise<LogIndex> | undefined
  const index = (): Promise<LogIndex> => (indexed ??= agents.indexOf(key))
  const session = agents.inMemory(key)?.session ?? (await index()).session
  checkDescendant(caller, session.header)

  const readPage = async (): Promise<Page> => {
    switch (view) {
      case 'transcript':
        return (await index()).transcript(offset, limit)
      case 'answer':
        return pageOf(session.lastSettlement ? answerOf(session.lastSettlement) : '', offset, limit)
      case 'diff': {
        const { text, files } = await currentDiff(session, index, caller.context.env)
        return { ...pageOf(text, offset, limit), ...(offset === 0 && { files }) }
      }
    }
  }
  // Taken first, so that a page which says that the agent has settled lacks nothing.
  const state = { live: live.has(key.id), stopReason: session.lastSettlement?.stop_reason }
  const page = await readPage()
  if (offset > page.length)
    throw new Refusal('INVALID_ARGUMENT', 'That cursor is past the end of the text. Read again without it.')
  return { agentId: key.id, ...page, ...state }
}
