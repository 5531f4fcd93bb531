// On whose account and with which rights a message runs, in a form that may be logged. Another server goes on with that
// work unasked only if nothing of this would change.
import * as z from 'zod'
import { shortHash } from './ids.ts'
import { type Context, isWider, narrower, type Sandbox, sandbox } from './settings.ts'

/** Work that has stood still for longer is restarted only by its own server, or by a message. */
export const MAX_UNASKED_MS = 3_600_000

export const fingerprint = z.object({
  /** What its driver uses to reach `model`. Absent for a landing that needs none. */
  credentials: z.string().optional(),
  model: z.string().optional(),
  /** What the system lets the server do. One of release 0.1.0 does not say. */
  confinement: z.string().optional(),
  depth: z.int(),
  settingsFile: z.string(),
  /** What the settings open to a child, besides the `sandbox`. */
  opened: z.string(),
  sandbox,
  windowsCommands: z.boolean().optional(),
})
export type Fingerprint = z.infer<typeof fingerprint>

/** The next release compares with what this one logged, so what is hashed, and how, is part of the log's format. */
export function fingerprintOf(
  { processRights, depth, settings, settingsFile }: Context,
  salt: string,
  account?: { model: string | undefined; credentials: unknown },
): Fingerprint {
  const salted = (value: unknown): string => shortHash(JSON.stringify([salt, value]))
  const { allowedRoots, writableRoots, allowedDomains, mcpServers } = settings
  return {
    ...(account && { credentials: salted(account.credentials), model: account.model }),
    confinement: processRights && salted(processRights.lasting),
    depth,
    settingsFile: salted(settingsFile),
    opened: salted([allowedRoots, writableRoots, allowedDomains, mcpServers]),
    sandbox: settings.sandbox,
    ...(settings.windowsCommands && { windowsCommands: true }),
  }
}

/** What would change for a child with these `rights`, as a clause about the server that `offered` describes. */
export function differenceOf(logged: Fingerprint, offered: Fingerprint, rights: Sandbox): string | undefined {
  if (offered.credentials !== logged.credentials) return 'has another key, login or address for its model'
  if (logged.confinement && !offered.confinement) return 'is of an older release, which does not say how it is confined'
  if ((logged.confinement && offered.confinement !== logged.confinement) || offered.depth !== logged.depth)
    return 'runs under another confinement than that one did'
  // An edit of the same file is the user's own word.
  if (offered.settingsFile !== logged.settingsFile && offered.opened !== logged.opened)
    return 'has other settings, which open other folders, domains or MCP servers'
  if (isWider(narrower(offered.sandbox, rights), logged.sandbox)) return 'would give it a wider sandbox'
  if (offered.windowsCommands && !logged.windowsCommands && narrower(logged.sandbox, rights) === 'workspace-write')
    return 'would run its commands with no sandbox'
  return undefined
}
