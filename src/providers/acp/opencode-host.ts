// Finds the conversation from which opencode calls us.

import * as z from 'zod'
import type { Conversation, HostLookup } from '../../runtime/contract/conversation.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import { digestOf } from '../../runtime/contract/origin.ts'
import { addedTo, type AddingHost, notFound } from './host-call.ts'
import { type Exported, exportSession } from './opencode-export.ts'
import { nativeOf } from './opencode-fork.ts'
import { entriesOf } from './opencode-history.ts'
import { opencodeVendor } from './opencode-vendor.ts'

const OPENCODE: AddingHost = { program: 'opencode', provider: 'opencode', addition: 'plugin' }
/** It begins a call before it has saved it. Each look takes a start of the program. */
const LOOKS = 3

const added = z.object({
  /** It becomes an argument of a command. */
  session: z.string().regex(/^ses_\w{1,100}$/),
  /**
   * The id of the response with the call. It is random, and no model is told that of the one it is writing. So a match
   * shows that the plugin wrote all of this, and that `baseUrl` can be believed.
   */
  response: z.string(),
  call: z.string(),
  baseUrl: z.string().optional(),
})
type Mark = z.infer<typeof added> & { digest: string }

/** Up to the response that waits for the call. The user may have typed more since. */
function upToCall({ messages, ...rest }: Exported, { response, call, digest }: Mark): Exported | undefined {
  const at = messages.findLastIndex(({ info }) => info.role === 'assistant')
  if (messages[at]?.info.id !== response) return undefined
  const isWaiting = messages[at]?.parts.some(
    (part) =>
      part.type === 'tool' &&
      part.callID === call &&
      part.state.status === 'running' &&
      digestOf(part.state.input) === digest,
  )
  return isWaiting ? { ...rest, messages: messages.slice(0, at + 1) } : undefined
}

export async function readOpencodeHost(lookup: HostLookup): Promise<Conversation> {
  const { origin, signal } = lookup
  const mark = addedTo(origin, added, OPENCODE)
  const { session, baseUrl } = mark
  let found: Exported | undefined
  for (let look = 0; look < LOOKS && !found; look++) {
    try {
      found = upToCall(await exportSession(session, lookup), mark)
    } catch (error) {
      signal.throwIfAborted()
      throw notFound(OPENCODE, `${messageOf(error).replace(/\.$/, '')}.`)
    }
  }
  const calling = found?.messages.at(-1)
  if (!found || !calling) {
    const why = `its session ${session} is not waiting for a call with these arguments. Another plugin may have changed them, or ours is not installed.`
    throw notFound(OPENCODE, why)
  }
  const model = `${calling.info.providerID}/${calling.info.modelID}`
  return {
    program: OPENCODE.program,
    provider: OPENCODE.provider,
    vendor: baseUrl === undefined ? undefined : opencodeVendor(model, baseUrl),
    model,
    entries: entriesOf(found.messages),
    native: nativeOf({ session, folder: found.info.directory }, found.messages.slice(0, -1), calling),
  }
}
