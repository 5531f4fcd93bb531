import { Console } from 'node:console'
import { safeDiagnostic } from '../../runtime/engine/diagnostic.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { writeLine } from '../output.ts'
import { checkAgentFiles, checkNamedProviders } from './agents.ts'
import { type Bounds, type Finding, failureOf, isUsable, runCheck, skipped, type Verdict } from './check.ts'
import { findGround, type Ground } from './ground.ts'
import { checkDataDirectory, checkGit, checkSandbox } from './machine.ts'
import { checkMcpServers } from './mcp-servers.ts'
import { type Trial, tryPlugins } from './plugins.ts'
import { type Checked, checkEndpoints, checkProviders } from './providers.ts'
import { checkRuntime } from './runtime.ts'
import { spendOn } from './spend.ts'

export interface Examination extends Bounds {
  entry: string
  spend?: boolean
}

/** For faults that belong to no check. */
function warnerOf(context: Context): (error: unknown) => void {
  return (error) => writeLine(process.stderr, [['yellow', safeDiagnostic(messageOf(error), context)]])
}

async function checkStore(examination: Examination, context: Context): Promise<Finding[]> {
  const disk = { check: 'data directory', ifSilent: 'Set SUBAGENT_DATA_DIR to a folder on a local disk' }
  const directory = await runCheck(examination, disk, () => checkDataDirectory(context))
  if (directory.status === 'failure') return [directory, skipped('runtime', 'the data directory')]
  const ifSilent = `End its process, whose id is in runtime.log in ${context.dataDir}`
  const runtime = (): Promise<Verdict> => checkRuntime(examination.entry, context)
  return [directory, await runCheck(examination, { check: 'runtime', ifSilent }, runtime)]
}

async function checkSpending(bounds: Bounds, trial: Trial, checked: Checked[]): Promise<Finding[]> {
  // A host cannot start a provider that needs its history.
  const usable = checked.filter(({ provider, finding }) => isUsable(finding) && !provider.inheritsParentContext)
  if (usable.length === 0) return [skipped('spend', 'a provider')]
  return Promise.all(usable.map(({ provider }) => spendOn(bounds, trial, provider)))
}

async function checkOffer(examination: Examination, ground: Ground): Promise<Finding[]> {
  const { context, hasSettings, hasWorkspace } = ground
  const unspent = (needs: string): Finding[] => (examination.spend ? [skipped('spend', needs)] : [])
  if (!hasSettings) return [skipped('plugins and providers', 'the settings'), ...unspent('the settings')]
  let trial: Trial | undefined
  try {
    trial = await tryPlugins(examination, context, warnerOf(context))
    const { checked, usual } = await checkProviders(examination, trial)
    const names = trial.providers().map(({ provider }) => provider.name)
    const providers = checked.map(({ finding }) => finding)
    const spent =
      examination.spend && hasWorkspace ? await checkSpending(examination, trial, checked) : unspent('the workspace')
    return [...trial.findings, ...providers, usual, ...checkNamedProviders(context, names), ...spent]
  } catch (error) {
    return [...(trial?.findings ?? []), { check: 'providers', ...failureOf(error) }, ...unspent('a provider')]
  } finally {
    await trial?.close()
  }
}

/** Runs every check that can run, side by side. The findings hold no secret. */
export async function examine(examination: Examination): Promise<Finding[]> {
  const ground = await findGround(examination)
  const { context, hasSettings, hasWorkspace } = ground
  // Plugins run in this process too, and must neither write among the findings nor cut them off.
  globalThis.console = new Console(process.stderr)
  process.on('unhandledRejection', warnerOf(context))
  const broken = hasSettings ? (hasWorkspace ? undefined : 'the workspace') : 'the settings'
  const findings = await Promise.all([
    checkStore(examination, context),
    runCheck(examination, { check: 'sandbox', ifSilent: 'Check that bwrap works' }, () => checkSandbox(context)),
    runCheck(examination, { check: 'git', ifSilent: 'Check that git works here' }, () => checkGit(ground)),
    hasWorkspace ? checkAgentFiles(examination, context) : skipped('agent files', 'the workspace'),
    broken ? skipped('mcpServers', broken) : checkMcpServers(examination, context),
    checkEndpoints(examination, context),
    checkOffer(examination, ground),
  ])
  return [...ground.findings, ...findings.flat()].map((finding) => ({
    ...finding,
    message: safeDiagnostic(finding.message, context),
  }))
}
