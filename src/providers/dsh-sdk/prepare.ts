// Checks a start on DeepSeek Harness.

import type { Delegation, Prepared } from '../../runtime/contract/provider.ts'
import type { ProviderSettings } from '../../runtime/contract/settings.ts'
import { commandOf, leastRights, programDataOf, programOf } from '../subprocess/program.ts'
import { checkProviderManaged } from '../subprocess/provider-managed.ts'
import { usersDefault } from './model.ts'
import { checkEffort, featuresOf } from './probe.ts'
import { DSH } from './product.ts'

export async function prepare(
  name: string,
  settings: ProviderSettings,
  delegation: Delegation,
): Promise<Prepared & { resumes: boolean }> {
  const { context, effort, signal } = delegation
  const program = programOf(name, settings, context)
  const command = commandOf(program, DSH, leastRights(delegation))
  const notes = checkProviderManaged(name, settings, delegation)
  const asking = { program, context, signal }
  const { bridged, resumes } = await featuresOf(asking)
  const model = delegation.model ?? settings.model ?? delegation.sourceModel ?? usersDefault(command.env).model
  await checkEffort(asking, { model, effort })
  return { model, notes, data: { ...programDataOf(program), bridged }, resumes }
}
