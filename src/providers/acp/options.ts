// Sets the model and the effort of an ACP session, through the options that the agent advertises for it.

import { RequestError } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import type { AgentConnection } from './connection.ts'
import { causeOf } from './failure.ts'

const choice = z.object({ value: z.string() })
const choices = z.union([
  choice.transform((one) => [one]),
  z.object({ options: z.array(choice) }).transform(({ options }) => options),
])
const option = z.object({
  id: z.string(),
  category: z.string().nullish(),
  currentValue: z.string().optional().catch(undefined),
  /** They may come in groups. */
  options: z.array(choices).catch([]),
})

/** The part of the reply to session/new, session/load and session/resume that we act on. */
export const sessionOptions = z.object({
  modes: z.object({ currentModeId: z.string(), availableModes: z.array(z.object({ id: z.string() })) }).nullish(),
  /** From before the protocol had options. Gemini CLI still sends it. */
  models: z.object({ currentModelId: z.string() }).nullish().catch(undefined),
  configOptions: z.array(option).nullish(),
})
export type SessionOptions = z.infer<typeof sessionOptions>

export interface OpenSession {
  connection: AgentConnection
  sessionId: string
  options: SessionOptions
  signal: AbortSignal
}

/** The agent does not take a value. The message is its cause. */
export class OptionRefused extends Error {}

const NAMES = { model: 'model', thought_level: 'effort' }
type Category = keyof typeof NAMES

function optionOf({ configOptions }: SessionOptions, category: Category): z.infer<typeof option> | undefined {
  return configOptions?.find((each) => each.category === category)
}

export function hasModelChoice(options: SessionOptions): boolean {
  return optionOf(options, 'model') !== undefined
}

export function currentModelOf(options: SessionOptions): string | undefined {
  return optionOf(options, 'model')?.currentValue ?? options.models?.currentModelId
}

export function levelsOf(options: SessionOptions): string[] {
  return (optionOf(options, 'thought_level')?.options ?? []).flat().map(({ value }) => value)
}

/** Returns the options as they are afterwards: each model has its own levels of effort. */
export async function setOption(session: OpenSession, category: Category, value: string): Promise<SessionOptions> {
  const { connection, sessionId, options, signal } = session
  const configId = optionOf(options, category)?.id
  const refused = (cause: string): Error =>
    new OptionRefused(`did not take the ${NAMES[category]} "${value}": ${cause}`)
  if (configId === undefined) throw refused(`It offers no choice of ${NAMES[category]}.`)
  const reply = await connection
    .request('session/set_config_option', { sessionId, configId, value }, sessionOptions.catch({}), signal)
    .catch((error) => Promise.reject(error instanceof RequestError ? refused(causeOf(error)) : error))
  const asSet = options.configOptions?.map((each) => (each.id === configId ? { ...each, currentValue: value } : each))
  return { ...options, configOptions: reply.configOptions ?? asSet }
}
