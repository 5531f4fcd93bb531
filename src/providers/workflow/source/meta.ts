import * as z from 'zod'
import type { ScriptMeta } from '../../../runtime/contract/workflow.ts'
import { parseJson } from '../../../runtime/util/lines.ts'
import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import { LIMITS } from '../limits.ts'
import { askAnyThread } from '../sandbox/pool.ts'
import type { Source } from './source.ts'

const META_CPU_SECONDS = 1

const text = (length: number): z.ZodType<string> => z.string().transform((each) => ellipsize(oneLine(each), length))
const title = text(LIMITS.titleChars)
const meta = z.object({
  name: title.optional().catch(undefined),
  description: text(500).optional().catch(undefined),
  phases: z
    .array(z.union([title, z.object({ title }).transform((phase) => phase.title)]))
    .max(100)
    .optional()
    .catch(undefined),
})

/** Runs nothing but that one expression. It only labels a run, so what is no literal of the right shape is left out. */
export async function metaOf({ body, metaAt }: Source): Promise<ScriptMeta> {
  if (metaAt === undefined) return {}
  const found = `(async function () { return globalThis.found = ${body.slice(metaAt)}\n})()`
  const request = { text: `${found}; JSON.stringify(found).slice(0, 1e6)`, memoryBytes: LIMITS.memoryBytes }
  const json = await askAnyThread('evaluate', request, META_CPU_SECONDS).catch(() => undefined)
  return meta.safeParse(parseJson(json ?? '')).data ?? {}
}
