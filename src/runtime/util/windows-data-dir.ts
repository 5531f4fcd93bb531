// Chooses a data directory on Windows that Claude Desktop's package and other programs see alike.

import { existsSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { packageFolders } from './app-package.ts'
import type { Environment } from './environment.ts'
import { ifPossible } from './if-possible.ts'
import { userFolders } from './user-folders.ts'

/** Release 0.1.0 knows only `usual`. If it made that from inside the package, it made `inPackage`. */
export type DataPlaces = Record<'usual' | 'inPackage' | 'inHome', string>

/** Nothing on other systems. */
export function dataPlaces(env: Environment, home: string): DataPlaces | undefined {
  const packaged = packageFolders(env, home)
  return (
    packaged && {
      usual: join(userFolders(env, home).data, 'subagent-mcp'),
      inPackage: join(packaged.data, 'subagent-mcp'),
      inHome: join(home, '.subagent-mcp'),
    }
  )
}

/** The identity of its agents' folder, if it has one. Inside the package, two paths lead to the same. */
export function agentsIn(dataDir: string): bigint | undefined {
  return ifPossible(() => statSync(join(dataDir, 'workspaces'), { bigint: true }).ino)
}

/**
 * Agents stay where they are. If the app and the others each have some, each keeps its own. With no agents, a folder in
 * use stays in use when the app is installed or removed: it may hold the SDK and setup's backups.
 */
export function windowsDataDir(env: Environment, home: string): string | undefined {
  const [places, packaged] = [dataPlaces(env, home), packageFolders(env, home)]
  if (!places || !packaged) return undefined
  const { usual, inPackage, inHome } = places
  if (agentsIn(inHome) !== undefined) return inHome
  const [usualAgents, privateAgents] = [agentsIn(usual), agentsIn(inPackage)]
  if (usualAgents !== undefined && usualAgents !== privateAgents) return usual
  if (privateAgents !== undefined) return inPackage
  if (existsSync(inHome) || existsSync(inPackage)) return inHome
  return existsSync(usual) || !existsSync(packaged.root) ? usual : inHome
}
