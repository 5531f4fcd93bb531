import { randomUUID } from 'node:crypto'
import { statfs, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { dataDirRefusal, secretOf } from '../../daemon/run-directory.ts'
import { findPrograms } from '../../providers/in-process/shell/programs.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import { type Context, defaultSandboxOf } from '../../runtime/contract/settings.ts'
import { gitIn, lineOf } from '../../runtime/git/git.ts'
import { rm } from '../../runtime/util/busy-files.ts'
import { variable } from '../../runtime/util/environment.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { agentsIn, dataPlaces } from '../../runtime/util/windows-data-dir.ts'
import type { CheckResult } from './check.ts'
import type { DoctorContext } from './context.ts'

const MIN_FREE_MB = 100
/** An older git ignores GIT_CONFIG_COUNT, with which we switch a repository's hooks off. */
const MIN_GIT_VERSION = '2.31'

/** Where Claude Desktop's package has parted the user's agents, or would take them with it. */
function placeWarnings({ dataDir, env }: Context): string[] {
  const places = dataPlaces(env, homeOf(env))
  if (!places || variable(env, 'SUBAGENT_DATA_DIR') !== undefined) return []
  const others = Object.values(places).filter((place) => ![undefined, agentsIn(dataDir)].includes(agentsIn(place)))
  const warnings = others.map(
    (other) =>
      `${other} holds other agents, which are not listed here. To use those instead, set SUBAGENT_DATA_DIR to it among your account's environment variables.`,
  )
  if (dataDir === places.inPackage)
    warnings.push('Windows deletes this folder if Claude Desktop is uninstalled or reset, so land your work first.')
  return warnings
}

export async function checkDataDirectory(context: Context, isForHost = false): Promise<CheckResult> {
  const { dataDir } = context
  try {
    // Creates it as a runtime would, private to the user.
    secretOf(dataDir)
    const probe = join(dataDir, randomUUID())
    await writeFile(probe, 'probe', { flush: true }).finally(() => rm(probe, { force: true }))
    const { bavail, bsize } = await statfs(dataDir)
    const freeMb = Math.floor((bavail * bsize) / 2 ** 20)
    const warnings = placeWarnings(context)
    if (freeMb >= MIN_FREE_MB)
      return {
        status: warnings.length > 0 ? 'warning' : 'ok',
        message: [`${dataDir} can be written.`, ...warnings].join(' '),
      }
    const fix = isForHost ? 'Free some' : 'Free some, or run "subagent-mcp prune"'
    return { status: 'warning', message: `${dataDir} has ${freeMb} MB left. ${fix}.` }
  } catch (error) {
    throw dataDirRefusal(dataDir, error)
  }
}

export function checkSandbox(context: Context): CheckResult {
  const [sandbox, most] = [defaultSandboxOf(context.settings), context.settings.sandbox]
  const programs = findPrograms({ cwd: context.workspace, sandbox, context })
  if ('problem' in programs)
    return { status: 'warning', message: `A child has no shell and can have no check, because ${programs.problem}` }
  if (sandbox === 'full-access') {
    const fix = `For one, set SUBAGENT_SANDBOX, or "sandbox" in ${context.settingsFile}, to "workspace-write".`
    return { status: 'warning', message: `Children run with no sandbox (full-access). ${fix}` }
  }
  if (programs.windows) {
    const message = `${sandbox} holds the file tools. Commands run in ${programs.windows.name} (${programs.windows.path}) with no sandbox, as "windowsCommands" allows.`
    return { status: 'info', message }
  }
  const unused = context.settings.windowsCommands ? ' "windowsCommands" counts only on Windows.' : ''
  const more = most === sandbox ? '' : ` A call may ask for up to ${most}, with nobody's approval.`
  if (programs.linux)
    return { status: 'ok', message: `${sandbox}: ${programs.linux.bwrap} ran a command.${more}${unused}` }
  return { status: 'info', message: `${sandbox}, held by the sandbox of macOS, which was not tried.${more}${unused}` }
}

export async function checkGit({ context, hasWorkspace }: DoctorContext): Promise<CheckResult> {
  try {
    const git = await gitIn(context.workspace, context.env)
    const version = /\d+(\.\d+)+/.exec(lineOf(await git(['--version'])))?.[0] ?? '0'
    if (version.localeCompare(MIN_GIT_VERSION, 'en', { numeric: true }) < 0) throw new Error(`it is version ${version}`)
    if (!hasWorkspace) return { status: 'ok', message: `Version ${version}.` }
    return await git(['rev-parse', '--verify', 'HEAD']).then(
      (): CheckResult => ({ status: 'ok', message: `Version ${version}, and the workspace is in a repository.` }),
      (error): CheckResult => ({
        status: 'info',
        message: `Version ${version}. The worktree option needs a repository with a commit (${messageOf(error)}).`,
      }),
    )
  } catch (error) {
    const fix = `Install git ${MIN_GIT_VERSION} or later, or mend its configuration.`
    return { status: 'warning', message: `The worktree option needs git: ${messageOf(error)}. ${fix}` }
  }
}
