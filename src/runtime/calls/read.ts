import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { checkDescendant, keyInWorkspace } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { answerOf } from '../session/views.ts'
import type { LogIndex } from '../store/log-index.ts'
import { allHandled } from '../util/exhaustive.ts'
import { head } from '../util/text.ts'
import { statusOf } from './status.ts'

type Page = Pick<Replies['read'], 'text' | 'length' | 'files'>

function pageOf(whole: string, offset: number, limit: number): Page {
  return { text: head(whole.slice(offset), limit), length: whole.length }
}

export async function read(
  { agents, live, runners }: Core<'agents' | 'live' | 'runners'>,
  caller: Caller,
  { agentId, view, offset, limit = Infinity, path, ...rest }: Request<'read'>,
): Promise<Replies['read']> {
  allHandled(rest)
  if (path !== undefined && view !== 'diff')
    throw new Refusal('INVALID_ARGUMENT', 'Only the view "diff" takes a path. Leave it out.')
  const key = keyInWorkspace(agents, caller, agentId)
  if (view === 'status') {
    if (offset > 0) throw new Refusal('INVALID_ARGUMENT', 'The status has only one page. Read it without a cursor.')
    const status = await statusOf({ agents, live }, caller, key, limit)
    return { agentId: key.id, length: status.text.length, ...status }
  }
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
        const landedWork = async (): Promise<LogIndex['landedWork']> => (await index()).landedWork
        const { text, files } = await runners.run('readDiff', { context: caller.context, session, landedWork, path })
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
