import * as z from 'zod'
import type { Descriptor } from '../../runtime/contract/events.ts'
import type { Dialect } from './dialect.ts'
import { gemini } from './gemini.ts'
import { opencode } from './opencode.ts'

const DIALECTS = [gemini, opencode]
const agentData = z.object({ agent: z.string() })

/** Looks a dialect up by the name that the agent gives, so that it works under any provider name, wrapper or `npx`. */
export function dialectOf(agent: string | undefined): Dialect | undefined {
  return DIALECTS.find((dialect) => dialect.agent === agent)
}

export function dialectOfChild({ data }: Descriptor): Dialect | undefined {
  return dialectOf(agentData.safeParse(data).data?.agent)
}

/** The variables of all dialects together, since before the handshake we do not know which agent it is. */
export function handshakeEnv(): Record<string, string> {
  return Object.fromEntries(DIALECTS.flatMap((dialect) => Object.entries(dialect.handshakeEnv())))
}
