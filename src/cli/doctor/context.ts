import { existsSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { contextSource } from '../../config/context.ts'
import { locationsOf } from '../../config/locations.ts'
import { readingOf } from '../../config/settings-file.ts'
import { findWorkspace, projectOf } from '../../config/workspace.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { realFolder } from '../../runtime/util/paths.ts'
import { defaultContext } from '../default-context.ts'
import { type CheckLimits, type Finding, runCheck } from './check.ts'

/** The settings and the workspace, which the other checks need, with the findings from loading them. */
export interface DoctorContext {
  /** Has the default settings if the user's are broken, and the temporary folder if the workspace is. */
  context: Context
  hasSettings: boolean
  hasWorkspace: boolean
  findings: Finding[]
}

export async function loadContext(limits: CheckLimits): Promise<DoctorContext> {
  const cwd = process.cwd()
  // A wrong SUBAGENT_RUNTIME would fail both checks here. The runtime's check reports it instead.
  const env = { ...process.env, SUBAGENT_RUNTIME: 'shared' }
  const { dataDir, settingsFile } = locationsOf(env, cwd)
  const timeoutFix = 'Check the disk that it is on'
  const context = defaultContext({ workspace: tmpdir(), dataDir, settingsFile, env: process.env })

  const [settings, workspace] = await Promise.all([
    runCheck(limits, { check: 'settings', timeoutFix }, async () => {
      const read = contextSource({ env, cwd }).peek()
      Object.assign(context, { settings: read.settings, depth: read.depth })
      const { entries } = readingOf(env, { cwd, project: projectOf(read.workspace, dataDir) })
      const lost = entries.filter(({ path }) => realFolder(path) === undefined)
      const warnings = [
        ...read.notes,
        ...lost.map(({ key }) => `workspaces.${key} in ${settingsFile} names no folder on this machine.`),
      ]
      const applied = entries.filter(({ applies }) => applies).map(({ key }) => `workspaces.${key}`)
      const used = applied.length > 0 ? `${settingsFile}, with ${applied.join(' and ')}` : settingsFile
      if (warnings.length > 0)
        return {
          status: 'warning',
          message: [...warnings, ...(applied.length > 0 ? [`In use: ${used}.`] : [])].join(' '),
        }
      return {
        status: 'ok',
        message: existsSync(settingsFile) ? used : `There is no ${settingsFile}, and none is needed.`,
      }
    }),
    runCheck(limits, { check: 'workspace', timeoutFix }, async () => {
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
