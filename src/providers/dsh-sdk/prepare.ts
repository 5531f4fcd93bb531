import { messageOf } from '../../runtime/contract/errors.ts'
import type { Delegation, Prepared } from '../../runtime/contract/provider.ts'
import type { ProviderSettings } from '../../runtime/contract/settings.ts'
import { Probes } from '../subprocess/probe.ts'
import { type Command, commandOf, dataOf, placeOf, programOf } from '../subprocess/program.ts'
import { checkProviderManaged } from '../subprocess/provider-managed.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { type Boot, DEFAULT_MODEL, startHarness } from './harness.ts'
import { DSH } from './product.ts'

interface Offer {
  bridged: boolean
  resumes: boolean
}

const offers = new Probes<Offer>()

/** Every version gives the same number in its handshake, so the only way to know is to try. */
async function probe(command: Command, boot: Boot): Promise<Offer> {
  const harness = await startHarness(command, boot)
  try {
    // A version that has the method objects to the empty id. One that lacks it uses the same error code.
    await harness.request('session/resume', { sessionId: '' }, boot.signal)
    return { bridged: boot.bridged, resumes: true }
  } catch (error) {
    if (!(error instanceof RpcError)) throw error
    return { bridged: boot.bridged, resumes: !/unknown .*method|method not found/i.test(error.message) }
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
  const command = commandOf(program, DSH, placeOf(delegation))
  const notes = checkProviderManaged(name, settings, delegation)
  const { bridged, resumes } = await offers.ask(command, delegation, (cwd, signal) => {
    const boot = { context, cwd, model: DEFAULT_MODEL, notification() {}, signal }
    return probe(command, { ...boot, bridged: false }).catch((error) => {
      if (!messageOf(error).includes('profile "sdk" does not exist')) throw error
      return probe(command, { ...boot, bridged: true })
    })
  })
  const model = delegation.model ?? settings.model ?? DEFAULT_MODEL
  return { model, notes, data: { ...dataOf(program), bridged }, resumes }
}
