// Turns an ACP agent's errors into a diagnostic with a cause and a fix.

import { RequestError } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Dialect } from './dialect.ts'

const AUTH_REQUIRED = -32000
/** Agents put the cause here, under a message that says only "Internal error". */
const detail = z.union([z.string(), z.object({ details: z.string() }).transform(({ details }) => details)])

export function needsLogin(error: unknown): boolean {
  if (!(error instanceof RequestError)) return false
  return [AUTH_REQUIRED, 401, 403].includes(error.code) || /\b401\b|unauthori[sz]ed|api.key/i.test(error.message)
}

export function causeOf(error: unknown): string {
  const more = error instanceof RequestError ? detail.safeParse(error.data).data : undefined
  return `${messageOf(error)}${more ? ` (${more})` : ''}`.replace(/\.?$/, '.')
}

export function describeFailure(error: unknown, provider: string, dialect: Dialect | undefined): string {
  if (!(error instanceof RequestError)) return messageOf(error)
  const fix = needsLogin(error)
    ? `To log in, ${dialect?.login ?? 'run the agent in a terminal'}; or name its API key's variable in providers.${provider}.passEnv in the settings.`
    : 'Try again; if it repeats, check the agent and its model in a terminal.'
  return `The agent "${provider}" failed: ${causeOf(error)} ${fix}`
}
