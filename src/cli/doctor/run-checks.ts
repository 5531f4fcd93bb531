import { Console } from 'node:console'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { safeDiagnostic } from '../../runtime/contract/diagnostic.ts'
import { writeLine } from '../output.ts'
import { checkAgentFiles, checkNamedProviders } from './agents.ts'
import { type CheckLimits, type CheckResult, type Finding, failureOf, isUsable, runCheck, skipped } from './check.ts'
import { type DoctorContext, loadContext } from './context.ts'
import { checkFallbackModels } from './fallbacks.ts'
import { checkLocalModels } from './local-models.ts'
import { checkDataDirectory, checkGit, checkSandbox } from './machine.ts'
import { checkMcpServers } from './mcp-servers.ts'
import { openScratchRuntime, type ScratchRuntime } from './plugins.ts'
import { type CheckedProvider, checkEndpoints, checkProviders } from './providers.ts'
import { checkRuntime } from './runtime.ts'
import { checkWithRequest } from './spend.ts'
import { checkWaking } from './waking.ts'

export interface DoctorOptions extends CheckLimits {
  entryPoint: string
  spend?: boolean
}

/** Prints errors that belong to no check. */
function warningPrinter(context: Context): (error: unknown) => void {
  return (error) => writeLine(process.stderr, [['yellow', safeDiagnostic(messageOf(error), context)]])
}

async function checkDataDirectoryAndRuntime(options: DoctorOptions, context: Context): Promise<Finding[]> {
  const disk = { check: 'data directory', timeoutFix: 'Set SUBAGENT_DATA_DIR to a folder on a local disk' }
  const directory = await runCheck(options, disk, () => checkDataDirectory(context, options.isForHost))
  if (directory.status === 'failure') return [directory, skipped('runtime', 'the data directory')]
  const timeoutFix = `End its process, whose id is in runtime.log in ${context.dataDir}`
  const runtime = (): Promise<CheckResult> => checkRuntime(options.entryPoint, context, options.isForHost)
  return [directory, await runCheck(options, { check: 'runtime', timeoutFix }, runtime)]
}

async function checkSpending(
  limits: CheckLimits,
  scratch: ScratchRuntime,
  checked: CheckedProvider[],
): Promise<Finding[]> {
  // A provider that copies its parent's history cannot be started by a host.
  const usable = checked.filter(({ provider, finding }) => isUsable(finding) && !provider.inheritsParentContext)
  if (usable.length === 0) return [skipped('spend', 'a provider')]
  return Promise.all(usable.map(({ provider }) => checkWithRequest(limits, scratch, provider)))
}

async function checkPluginsAndProviders(options: DoctorOptions, loaded: DoctorContext): Promise<Finding[]> {
  const { context, hasSettings, hasWorkspace } = loaded
  const skipSpending = (needs: string): Finding[] => (options.spend ? [skipped('spend', needs)] : [])
  if (!hasSettings) return [skipped('plugins and providers', 'the settings'), ...skipSpending('the settings')]
  let scratch: ScratchRuntime | undefined
  try {
    scratch = await openScratchRuntime(options, context, warningPrinter(context))
    const { checked, defaultFinding } = await checkProviders(options, scratch)
    const names = scratch.providers().map(({ provider }) => provider.name)
    const providers = checked.map(({ finding }) => finding)
    const spent =
      options.spend && hasWorkspace ? await checkSpending(options, scratch, checked) : skipSpending('the workspace')
    return [...scratch.findings, ...providers, defaultFinding, ...checkNamedProviders(context, names), ...spent]
  } catch (error) {
    return [...(scratch?.findings ?? []), { check: 'providers', ...failureOf(error) }, ...skipSpending('a provider')]
  } finally {
    await scratch?.close()
  }
}

/** Runs all checks in parallel, skipping those that depend on a failed one. Secrets are redacted from the findings. */
export async function runChecks(options: DoctorOptions): Promise<Finding[]> {
  const loaded = await loadContext(options)
  const { context, hasSettings, hasWorkspace } = loaded
  // Plugins run in this process. Their logging must stay off stdout, and their rejections must not end the process.
  globalThis.console = new Console(process.stderr)
  process.on('unhandledRejection', warningPrinter(context))
  const broken = hasSettings ? (hasWorkspace ? undefined : 'the workspace') : 'the settings'
  const findings = await Promise.all([
    checkDataDirectoryAndRuntime(options, context),
    runCheck(options, { check: 'sandbox', timeoutFix: 'Check that bwrap works' }, () => checkSandbox(context)),
    runCheck(options, { check: 'git', timeoutFix: 'Check that git works here' }, () => checkGit(loaded)),
    hasWorkspace ? checkAgentFiles(options, context) : skipped('agent files', 'the workspace'),
    broken ? skipped('mcpServers', broken) : checkMcpServers(options, context),
    checkEndpoints(options, context),
    checkFallbackModels(options, context),
    checkLocalModels(options, context),
    checkPluginsAndProviders(options, loaded),
  ])
  // These are about other hosts' files, and only a command mends them.
  const waking = options.isForHost ? [] : checkWaking(options.entryPoint)
  return [...loaded.findings, ...findings.flat(), ...waking].map((finding) => ({
    ...finding,
    message: safeDiagnostic(finding.message, context),
  }))
}
