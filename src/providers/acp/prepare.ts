import { Refusal } from '../../runtime/contract/errors.ts'
import type { Delegation, Prepared } from '../../runtime/contract/provider.ts'
import type { ProviderSettings } from '../../runtime/contract/settings.ts'
import { Probes } from '../subprocess/probe.ts'
import { type Command, commandOf, dataOf, placeOf, programOf } from '../subprocess/program.ts'
import { checkProviderManaged } from '../subprocess/provider-managed.ts'
import { type Connection, connect, DEAF, initialize, modelOptionOf, type Offer, sessionOptions } from './connection.ts'
import { dialectOf, handshakeEnv } from './dialects.ts'
import { describeFailure } from './failure.ts'
import { productOf } from './product.ts'

const offers = new Probes<Offer>()
const modelOptions = new Probes<boolean>()

async function handshake<Answer>(
  command: Command,
  cwd: string,
  ask: (connection: Connection) => Promise<Answer>,
): Promise<Answer> {
  const connection = connect({ ...command, env: { ...command.env, ...handshakeEnv() } }, cwd, () => DEAF)
  try {
    return await ask(connection)
  } catch (error) {
    throw new Error(describeFailure(error, command.provider, undefined))
  } finally {
    await connection.kill()
  }
}

/** An agent advertises its choice of models only within a session. */
function offersModels(command: Command, delegation: Delegation): Promise<boolean> {
  return modelOptions.ask(command, delegation, (cwd, signal) =>
    handshake(command, cwd, async (connection) => {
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
  const command = commandOf(program, product, placeOf(delegation))
  const notes = checkProviderManaged(name, settings, delegation)
  const offer = await offers.ask(command, delegation, (cwd, signal) =>
    handshake(command, cwd, async (connection) => {
      const offered = await initialize(connection, signal)
      const { version = '0' } = offered
      const least = dialectOf(offered.agent)?.least
      if (least === undefined || version.localeCompare(least, 'en', { numeric: true }) >= 0) return offered
      throw new Error(`It is version ${version}, and ${least} or later is needed. To update it, ${product.install}.`)
    }),
  )

  const dialect = dialectOf(offer.agent)
  dialect?.checkFolder?.(delegation.cwd, program, context)
  const lacks = (what: string, fix: string): Refusal =>
    new Refusal('UNSUPPORTED_CAPABILITY', `The agent "${name}" does not advertise ${what}. ${fix}`)
  if (persona !== undefined && !offer.systemPrompt) {
    throw lacks('a system prompt, so it would ignore persona', 'Put that text in the prompt, or use another provider.')
  }
  const model = delegation.model ?? settings.model
  if (model !== undefined && !dialect && !(await offersModels(command, delegation))) {
    throw lacks(
      'a choice of model',
      `Leave model out of the call and of providers.${name} in ${context.settingsFile}; its "args" or "env" may set one.`,
    )
  }
  if (!offer.http) notes.push(`"${name}" takes no MCP server over HTTP, so it cannot report or delegate.`)
  return { model, notes, data: { ...dataOf(program), agent: offer.agent }, resumes: offer.resume || offer.load }
}
