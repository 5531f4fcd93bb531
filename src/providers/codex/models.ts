// What Codex's catalog says of a model: its levels of effort, and whether it sees images.

import * as z from 'zod'
import type { Attachment } from '../../runtime/contract/attachment.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Descriptor } from '../../runtime/contract/events.ts'
import type { Turn } from '../../runtime/contract/provider.ts'
import type { Context, Effort } from '../../runtime/contract/settings.ts'
import { levelNotes, nearestLevel } from '../subprocess/effort.ts'
import type { AppServer, AppServerPool } from './app-server.ts'
import { askCodex } from './user-config.ts'

/** For a model outside the catalog: the levels that every reasoning model takes. */
const COMMON_LEVELS = ['low', 'medium', 'high']

const entry = z.object({
  model: z.string(),
  isDefault: z.boolean(),
  supportedReasoningEfforts: z.array(z.object({ reasoningEffort: z.string() })),
  inputModalities: z.array(z.string()),
})
const catalog = z.object({ data: z.array(entry) })

export async function entryOf(
  { rpc }: AppServer,
  model: string | undefined,
): Promise<z.infer<typeof entry> | undefined> {
  const { data } = catalog.parse(await rpc.request('model/list', { includeHidden: true, limit: 1000 }))
  return data.find((each) => (model === undefined ? each.isDefault : each.model === model))
}

export async function levelOf(server: AppServer, model: string, effort: Effort, turn: Turn): Promise<string> {
  const offered = (await entryOf(server, model))?.supportedReasoningEfforts.map((each) => each.reasoningEffort)
  const level = nearestLevel(effort, offered ?? COMMON_LEVELS)
  if (level === undefined)
    throw new Refusal('UNSUPPORTED_CAPABILITY', `${model} has no levels of effort. Send a message with another model.`)
  for (const text of levelNotes(effort, level)) turn.record({ type: 'note', text })
  return level
}

export async function whyNoFile(
  pool: AppServerPool,
  { mediaType }: Attachment,
  descriptor: Descriptor,
  context: Context,
): Promise<string | undefined> {
  if (mediaType === 'application/pdf') return 'Codex takes images, but no PDF'
  return askCodex(pool, descriptor, context, async (server, { model }) => {
    const found = await entryOf(server, descriptor.model ?? model)
    // Codex sends the image to a model that it does not know, whose API then answers for itself.
    return found && !found.inputModalities.includes('image') ? `${found.model} takes only text` : undefined
  })
}
