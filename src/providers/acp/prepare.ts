// Checks a start on an ACP agent.

import { Refusal } from '../../runtime/contract/errors.ts'
import type { Delegation, Handshake, Prepared } from '../../runtime/contract/provider.ts'
import type { Context, ProviderSettings } from '../../runtime/contract/settings.ts'
import { commandOf, leastRights, programDataOf, programOf } from '../subprocess/program.ts'
import { checkProviderManaged } from '../subprocess/provider-managed.ts'
import { isOlder, olderThanTested } from '../subprocess/version.ts'
import { dialectOf } from './dialects.ts'
import { checkModel, featuresOf } from './probe.ts'
import { productOf } from './product.ts'

export async function prepare(
  name: string,
  settings: ProviderSettings,
  delegation: Delegation,
): Promise<Prepared & { resumes: boolean }> {
  const { context, persona, effort, signal } = delegation
  const program = programOf(name, settings, context)
  commandOf(program, productOf(program.command), leastRights(delegation))
  const notes = checkProviderManaged(name, settings, delegation)
  const asking = { program, context, signal }
  const features = await featuresOf(asking)

  const dialect = dialectOf(features.agent)
  dialect?.checkFolder?.(delegation.cwd, program, context)
  if (persona !== undefined && !features.systemPrompt) {
    // A fork may have nowhere else to go.
    if (!delegation.isFork) {
      throw new Refusal(
        'UNSUPPORTED_CAPABILITY',
        `The agent "${name}" does not advertise a system prompt, so it would ignore persona. Put that text in the prompt, or use another provider.`,
      )
    }
    notes.push(`"${name}" takes no system prompt, so the persona goes ahead of its first message.`)
  }
  const model = delegation.model ?? settings.model ?? delegation.sourceModel
  // This costs a start of the agent, and one that we know is known to have a choice of model.
  if (effort !== undefined || (model !== undefined && !dialect)) await checkModel(asking, { model, effort })
  if (!features.http) notes.push(`"${name}" takes no MCP server over HTTP, so it cannot report or delegate.`)
  const { version = '0' } = features
  const losesSessions = isOlder(version, dialect?.resumesFrom ?? version)
  if (losesSessions) {
    const { install } = productOf(program.command)
    notes.push(`"${name}" is version ${version}, which cannot continue a child. To update it, ${install}.`)
  }
  return {
    model,
    notes,
    data: { ...programDataOf(program), agent: features.agent, ...(dialect?.takesGrants && { takesGrants: true }) },
    resumes: (features.resume || features.load) && !losesSessions,
  }
}

export async function handshake(
  name: string,
  settings: ProviderSettings,
  context: Context,
  signal: AbortSignal,
): Promise<Handshake> {
  await prepare(name, settings, { context, cwd: context.workspace, sandbox: context.settings.sandbox, signal })
  const program = programOf(name, settings, context)
  const { agent, version = '0' } = await featuresOf({ program, context, signal })
  const age = olderThanTested(version, dialectOf(agent)?.testedVersion ?? version, productOf(program.command))
  return { unverified: `It passed the checks of a start, which cannot tell whether you are logged in.${age}` }
}
