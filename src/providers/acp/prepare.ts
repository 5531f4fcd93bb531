// Checks a start on an ACP agent, and finds out which features the agent has.

import { Refusal } from '../../runtime/contract/errors.ts'
import type { Delegation, Prepared } from '../../runtime/contract/provider.ts'
import type { ProviderSettings } from '../../runtime/contract/settings.ts'
import { ProbeCache } from '../subprocess/probe.ts'
import { type Command, commandOf, leastRights, programDataOf, programOf } from '../subprocess/program.ts'
import { checkProviderManaged } from '../subprocess/provider-managed.ts'
import {
  type AgentConnection,
  connect,
  type Features,
  IDLE_LISTENER,
  initialize,
  modelOptionOf,
  sessionOptions,
} from './connection.ts'
import { dialectOf, handshakeEnv } from './dialects.ts'
import { describeFailure } from './failure.ts'
import { productOf } from './product.ts'

const featureCache = new ProbeCache<Features>()
const modelChoiceCache = new ProbeCache<boolean>()

/** Starts the agent just to ask it something, and kills it afterwards. */
async function withProbeConnection<Result>(
  command: Command,
  cwd: string,
  ask: (connection: AgentConnection) => Promise<Result>,
): Promise<Result> {
  const connection = connect({ ...command, env: { ...command.env, ...handshakeEnv() } }, cwd, () => IDLE_LISTENER)
  try {
    return await ask(connection)
  } catch (error) {
    throw new Error(describeFailure(error, command.provider, undefined))
  } finally {
    await connection.kill()
  }
}

/** An agent advertises its choice of models only within a session. */
function hasModelChoice(command: Command, delegation: Delegation): Promise<boolean> {
  return modelChoiceCache.get(command, delegation, (cwd, signal) =>
    withProbeConnection(command, cwd, async (connection) => {
      await initialize(connection, signal)
      const options = await connection.request('session/new', { cwd, mcpServers: [] }, sessionOptions, signal)
      return modelOptionOf(options) !== undefined
    }),
  )
}

export async function prepare(
  name: string,
  settings: ProviderSettings,
  delegation: Delegation,
): Promise<Prepared & { resumes: boolean }> {
  const { context, persona } = delegation
  const program = programOf(name, settings, context)
  const product = productOf(program.command)
  const command = commandOf(program, product, leastRights(delegation))
  const notes = checkProviderManaged(name, settings, delegation)
  const features = await featureCache.get(command, delegation, (cwd, signal) =>
    withProbeConnection(command, cwd, async (connection) => {
      const advertised = await initialize(connection, signal)
      const { version = '0' } = advertised
      const minVersion = dialectOf(advertised.agent)?.minVersion
      if (minVersion === undefined || version.localeCompare(minVersion, 'en', { numeric: true }) >= 0) return advertised
      throw new Error(
        `It is version ${version}, and ${minVersion} or later is needed. To update it, ${product.install}.`,
      )
    }),
  )

  const dialect = dialectOf(features.agent)
  dialect?.checkFolder?.(delegation.cwd, program, context)
  const unsupported = (what: string, fix: string): Refusal =>
    new Refusal('UNSUPPORTED_CAPABILITY', `The agent "${name}" does not advertise ${what}. ${fix}`)
  if (persona !== undefined && !features.systemPrompt) {
    throw unsupported(
      'a system prompt, so it would ignore persona',
      'Put that text in the prompt, or use another provider.',
    )
  }
  const model = delegation.model ?? settings.model
  if (model !== undefined && !dialect && !(await hasModelChoice(command, delegation))) {
    throw unsupported(
      'a choice of model',
      `Leave model out of the call and of providers.${name} in ${context.settingsFile}; its "args" or "env" may set one.`,
    )
  }
  if (!features.http) notes.push(`"${name}" takes no MCP server over HTTP, so it cannot report or delegate.`)
  return {
    model,
    notes,
    data: { ...programDataOf(program), agent: features.agent },
    resumes: features.resume || features.load,
  }
}
