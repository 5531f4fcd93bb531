// Starts an ACP agent only to ask what it can do, so that what it cannot is refused before a child is sent anything.

import * as z from 'zod'
import type { Attachment } from '../../runtime/contract/attachment.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Descriptor } from '../../runtime/contract/events.ts'
import { nearestLevel } from '../subprocess/effort.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import { type Asking, ProbeCache } from '../subprocess/probe.ts'
import { type Command, commandOf, leastRights } from '../subprocess/program.ts'
import { isOlder } from '../subprocess/version.ts'
import { type AgentConnection, connect, type Features, IDLE_LISTENER, initialize } from './connection.ts'
import type { Dialect, ModelDetails } from './dialect.ts'
import { dialectOf, handshakeEnv } from './dialects.ts'
import { describeFailure } from './failure.ts'
import { currentModelOf, hasModelChoice, levelsOf, OptionRefused, sessionOptions, setOption } from './options.ts'
import { productOf } from './product.ts'

/** What a session says once it is set to a model. */
interface ModelFacts {
  hasChoice: boolean
  /** Why it could not be set, as words that complete "The agent …". */
  refused?: string
  name?: string
  levels: string[]
  details?: ModelDetails
}

const featureCache = new ProbeCache<Features>()
const modelCache = new ProbeCache<ModelFacts>()
const created = sessionOptions.extend({ sessionId: z.string() })

function commandFor({ program, context }: Asking): Command {
  return commandOf(program, productOf(program.command), leastRights({ context }))
}

async function withConnection<Result>(
  command: Command,
  cwd: string,
  ask: (connection: AgentConnection) => Promise<Result>,
): Promise<Result> {
  const connection = connect(command, cwd, () => IDLE_LISTENER)
  try {
    return await ask(connection)
  } catch (error) {
    throw new Error(describeFailure(error, command.provider, undefined))
  } finally {
    await connection.kill()
  }
}

/** Throws a `Refusal` if the agent is missing, broken or too old. */
export function featuresOf(asking: Asking): Promise<Features> {
  const command = commandFor(asking)
  return featureCache.get(command, asking, (cwd, signal) =>
    withConnection({ ...command, env: { ...command.env, ...handshakeEnv() } }, cwd, async (connection) => {
      const features = await initialize(connection, signal)
      const { version = '0' } = features
      const { minVersion } = dialectOf(features.agent) ?? {}
      if (minVersion === undefined || !isOlder(version, minVersion)) return features
      const { install } = productOf(asking.program.command)
      throw new Error(`It is version ${version}, and ${minVersion} or later is needed. To update it, ${install}.`)
    }),
  )
}

interface ModelQuestion {
  dialect?: Dialect
  model?: string
  /** An answer that was given under another is not used. */
  stamp?: string
}

/** An agent says what a model can do only within a session. `judge` gives a reason to refuse. */
async function judgeModel<Why>(
  asking: Asking,
  { dialect, model, stamp }: ModelQuestion,
  judge: (facts: ModelFacts) => Why | undefined,
): Promise<Why | undefined> {
  if (dialect?.configuresModel) return judge({ hasChoice: true, name: model, levels: [] })
  const { program, context } = asking
  const command = commandFor(asking)
  const probe = (cwd: string, signal: AbortSignal): Promise<ModelFacts> =>
    withLaunchFiles(context, async (write) => {
      // Configured as for a child, or the session would start the user's MCP servers.
      const child = { descriptor: { cwd, provider: program.provider }, sandbox: 'read-only' as const, context }
      const config = await dialect?.configure({ ...command, child, providerEnv: program.env ?? {}, write })
      const args = [...command.args, ...(config?.args ?? [])]
      const env = { ...command.env, ...(config?.env ?? handshakeEnv()) }
      return withConnection({ ...command, args, env }, cwd, async (connection) => {
        await initialize(connection, signal)
        const { sessionId, ...usual } = await connection.request(
          'session/new',
          { cwd, mcpServers: [] },
          created,
          signal,
        )
        const hasChoice = hasModelChoice(usual)
        try {
          const session = { connection, sessionId, options: usual, signal }
          const options = model === undefined ? usual : await setOption(session, 'model', model)
          const name = currentModelOf(options)
          const details = name === undefined ? undefined : await config?.readDetails?.(name)
          return { hasChoice, name, levels: levelsOf(options), details }
        } catch (error) {
          if (!(error instanceof OptionRefused)) throw error
          return { hasChoice, refused: error.message, levels: [] }
        }
      })
    })
  return modelCache.judge(command, { ...asking, topic: JSON.stringify([model, stamp]) }, probe, judge)
}

export async function describeModel(
  asking: Asking,
  question: ModelQuestion,
): Promise<Pick<ModelFacts, 'name' | 'details'>> {
  let found: ModelFacts | undefined
  await judgeModel(asking, question, (facts) => {
    found = facts
    return facts.refused
  })
  return found ?? {}
}

/** Throws a `Refusal` unless the agent takes this model and this effort. */
export async function checkModel(
  asking: Asking,
  { model, effort }: Pick<Descriptor, 'model' | 'effort'>,
): Promise<void> {
  const { program, context } = asking
  const agent = `The agent "${program.provider}"`
  const dialect = dialectOf((await featuresOf(asking)).agent)
  const refusal = await judgeModel(asking, { dialect, model }, ({ hasChoice, refused, name, levels }) => {
    if (refused !== undefined && hasChoice) return new Refusal('INVALID_ARGUMENT', `${agent} ${refused} Name another.`)
    if (refused !== undefined) {
      return new Refusal(
        'UNSUPPORTED_CAPABILITY',
        `${agent} does not advertise a choice of model. Leave model out of the call and of providers.${program.provider} in ${context.settingsFile}; its "args" or "env" may set one.`,
      )
    }
    if (effort === undefined || nearestLevel(effort, levels) !== undefined) return undefined
    return new Refusal(
      'UNSUPPORTED_CAPABILITY',
      `${agent} cannot set effort for ${name ?? 'its model'}. Leave effort out, or use another model. If an earlier message set the effort, start a new agent.`,
    )
  })
  if (refusal) throw refusal
}

export async function whyNoFile(asking: Asking, file: Attachment, model?: string): Promise<string | undefined> {
  const features = await featuresOf(asking)
  const dialect = dialectOf(features.agent)
  const kind = file.mediaType === 'application/pdf' ? 'pdf' : 'image'
  const none = kind === 'pdf' ? 'no PDF' : 'no images'
  // ACP has no capability for PDFs, and an agent may drop embedded bytes without a word.
  if (!(kind === 'pdf' ? dialect?.takesPdf : features.images))
    return `the agent "${asking.program.provider}" advertises ${none}`
  if (!dialect) return undefined
  return judgeModel(asking, { dialect, model }, ({ name, details }) =>
    details?.inputs[kind] === false
      ? `by the configuration of "${asking.program.provider}", ${name} takes ${none}`
      : undefined,
  )
}
