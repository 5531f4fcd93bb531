// Checks a start on DeepSeek Harness, and finds out what the installed version can do.

import type { Delegation, Prepared } from '../../runtime/contract/provider.ts'
import type { ProviderSettings } from '../../runtime/contract/settings.ts'
import { ProbeCache } from '../subprocess/probe.ts'
import { type Command, commandOf, leastRights, programDataOf, programOf } from '../subprocess/program.ts'
import { checkProviderManaged } from '../subprocess/provider-managed.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { DEFAULT_MODEL, type HarnessOptions, NoSdkProfile, startHarness } from './harness.ts'
import { DSH } from './product.ts'

interface Features {
  bridged: boolean
  resumes: boolean
}

const featureCache = new ProbeCache<Features>()

/** Every version reports the same number in its handshake, so the only way to know whether it can resume is to try. */
async function probe(command: Command, options: HarnessOptions): Promise<Features> {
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

export async function prepare(
  name: string,
  settings: ProviderSettings,
  delegation: Delegation,
): Promise<Prepared & { resumes: boolean }> {
  const { context } = delegation
  const program = programOf(name, settings, context)
  const command = commandOf(program, DSH, leastRights(delegation))
  const notes = checkProviderManaged(name, settings, delegation)
  const { bridged, resumes } = await featureCache.get(command, delegation, (cwd, signal) => {
    const options = { context, cwd, model: DEFAULT_MODEL, notification() {}, signal }
    return probe(command, { ...options, bridged: false }).catch((error) => {
      if (!(error instanceof NoSdkProfile)) throw error
      return probe(command, { ...options, bridged: true })
    })
  })
  const model = delegation.model ?? settings.model ?? DEFAULT_MODEL
  return { model, notes, data: { ...programDataOf(program), bridged }, resumes }
}
