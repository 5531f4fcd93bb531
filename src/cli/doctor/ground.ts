import { existsSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { contextSource } from '../../config/context.ts'
import { locationsOf } from '../../config/locations.ts'
import { findWorkspace } from '../../config/workspace.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { bareContext } from '../bare-context.ts'
import { type Bounds, type Finding, runCheck } from './check.ts'

/** What the other checks stand on. */
export interface Ground {
  /** With the default settings, or a stand-in for the workspace, where the user's are broken. */
  context: Context
  hasSettings: boolean
  hasWorkspace: boolean
  findings: Finding[]
}

export async function findGround(bounds: Bounds): Promise<Ground> {
  const cwd = process.cwd()
  // Every reader below would refuse a wrong value, which is for the runtime's check to report.
  const env = { ...process.env, SUBAGENT_RUNTIME: 'shared' }
  const { dataDir, settingsFile } = locationsOf(env, cwd)
  const ifSilent = 'Check the disk that it is on'
  const context = bareContext({ workspace: tmpdir(), dataDir, settingsFile, env: process.env })

  const [settings, workspace] = await Promise.all([
    runCheck(bounds, { check: 'settings', ifSilent }, async () => {
      const read = await contextSource({ env: { ...env, SUBAGENT_WORKSPACE: tmpdir() }, cwd })()
      Object.assign(context, { settings: read.settings, depth: read.depth })
      const message = existsSync(settingsFile) ? settingsFile : `There is no ${settingsFile}, and none is needed.`
      return { status: 'ok', message }
    }),
    runCheck(bounds, { check: 'workspace', ifSilent }, async () => {
      const found = await findWorkspace(env, cwd)
      Object.assign(context, found)
      if (found.notes.length > 0) return { status: 'warning', message: found.notes.join(' ') }
      return { status: 'ok', message: found.workspace }
    }),
  ])
  return {
    context,
    hasSettings: settings.status !== 'failure',
    hasWorkspace: workspace.status !== 'failure',
    findings: [settings, workspace],
  }
}
