// Starts DeepSeek Harness only to ask what it can do, so that what it cannot is refused before a child is sent anything.

import * as z from 'zod'
import type { Attachment } from '../../runtime/contract/attachment.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Descriptor } from '../../runtime/contract/events.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { untilAborted } from '../../runtime/util/in-time.ts'
import { nearestLevel } from '../subprocess/effort.ts'
import { type Asking, ProbeCache } from '../subprocess/probe.ts'
import { type Command, commandOf, leastRights } from '../subprocess/program.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { type HarnessOptions, NoSdkProfile, startHarness } from './harness.ts'
import { DEFAULT_MODEL } from './model.ts'
import { DESCRIBED } from './plugins.ts'
import { DSH } from './product.ts'

interface Features {
  bridged: boolean
  resumes: boolean
}

const modelFacts = z.object({
  error: z.string().optional(),
  inputModalities: z.array(z.string()).optional(),
  reasoning: z.object({ efforts: z.array(z.object({ id: z.string() })) }).optional(),
})
type ModelFacts = z.infer<typeof modelFacts>

const featureCache = new ProbeCache<Features>()
const modelCache = new ProbeCache<ModelFacts>()

function commandFor({ program, context }: Asking): Command {
  return commandOf(program, DSH, leastRights({ context }))
}

/** Every version reports the same number in its handshake, so the only way to know whether it can resume is to try. */
async function tryResume(command: Command, options: HarnessOptions): Promise<Features> {
  const harness = await startHarness(command, options)
  try {
    // A version with this method rejects the empty id. One without it gives the same error code, so only the message
    // tells them apart.
    await harness.request('session/resume', { sessionId: '' }, options.signal)
    return { bridged: options.bridged, resumes: true }
  } catch (error) {
    if (!(error instanceof RpcError)) throw error
    return { bridged: options.bridged, resumes: !/unknown .*method|method not found/i.test(error.message) }
  } finally {
    await harness.close()
  }
}

export function featuresOf(asking: Asking): Promise<Features> {
  const command = commandFor(asking)
  return featureCache.get(command, asking, (cwd, signal) => {
    const options = { context: asking.context, cwd, model: DEFAULT_MODEL, notification() {}, signal }
    return tryResume(command, { ...options, bridged: false }).catch((error) => {
      if (!(error instanceof NoSdkProfile)) throw error
      return tryResume(command, { ...options, bridged: true })
    })
  })
}

/** `judge` gives a reason to refuse. */
async function judgeModel<Why>(
  asking: Asking,
  model: string,
  judge: (facts: ModelFacts) => Why | undefined,
): Promise<Why | undefined> {
  const command = commandFor(asking)
  const { bridged } = await featuresOf(asking)
  const probe = async (cwd: string, signal: AbortSignal): Promise<ModelFacts> => {
    const described = deferred<unknown>()
    const harness = await startHarness(command, {
      context: asking.context,
      cwd,
      model: DEFAULT_MODEL,
      bridged,
      describe: model,
      notification: (method, params) => method === DESCRIBED && described.resolve(params),
      signal,
    })
    try {
      return modelFacts.parse(await untilAborted(described.promise, signal))
    } finally {
      await harness.close()
    }
  }
  return modelCache.judge(command, { ...asking, topic: model }, probe, (facts) => {
    if (facts.error === undefined) return judge(facts)
    throw new Refusal('INVALID_ARGUMENT', `DeepSeek Harness cannot run ${model}: ${facts.error}. Name another model.`)
  })
}

/** Throws a `Refusal` if the model has no such effort, nor one near it. */
export async function checkEffort(
  asking: Asking,
  { model = DEFAULT_MODEL, effort }: Pick<Descriptor, 'model' | 'effort'>,
): Promise<void> {
  if (effort === undefined) return
  const why = await judgeModel(asking, model, ({ reasoning }) =>
    nearestLevel(effort, reasoning?.efforts.map(({ id }) => id) ?? [])
      ? undefined
      : `DeepSeek Harness cannot set effort for ${model}. Leave effort out, or use another model.`,
  )
  if (why !== undefined) throw new Refusal('UNSUPPORTED_CAPABILITY', why)
}

export async function whyNoFile(asking: Asking, file: Attachment, model = DEFAULT_MODEL): Promise<string | undefined> {
  if (file.mediaType === 'application/pdf') return 'DeepSeek Harness takes no PDF'
  return judgeModel(asking, model, ({ inputModalities }) =>
    inputModalities?.includes('image')
      ? undefined
      : `by the configuration of DeepSeek Harness, ${model} takes no images`,
  )
}
