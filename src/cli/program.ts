import { Command } from 'commander'
import { dataDirOf } from '../config/data-dir.ts'
import { refuseRootOn } from '../runtime/contract/data-owner.ts'
import { errnoOf } from '../runtime/contract/errors.ts'
import { VERSION } from '../runtime/util/version.ts'
import { addAgentsCommand } from './agents.ts'
import { addApprovalCommands } from './approvals.ts'
import { folderPath } from './command.ts'
import { addCostCommand } from './cost.ts'
import { addDoctorCommand } from './doctor.ts'
import { printFailure } from './failure.ts'
import { addLandCommand } from './land.ts'
import { addLsCommand } from './ls.ts'
import { addPruneCommand } from './prune.ts'
import { addReclaimCommand } from './reclaim.ts'
import { addRmCommand } from './rm.ts'
import { addRunCommand } from './run.ts'
import { addRuntimeCommand } from './runtime.ts'
import { addSendCommand } from './send.ts'
import { addServeCommand } from './serve.ts'
import { addSetupCommand } from './setup.ts'
import { addShowCommand } from './show.ts'
import { addStopCommand } from './stop.ts'
import { addUiCommand } from './ui.ts'
import { addWaitCommand } from './wait.ts'
import { addWakeCommand } from './wake.ts'
import { addWatchCommand } from './watch.ts'
import { addWithdrawCommand } from './withdraw.ts'
import { addWorkflowCommand } from './workflow.ts'
import { useWorkspaceAbove } from './workspace-above.ts'

/** These make nothing in the data directory, so root may run them on a user's. `setup` and `wake` check each file themselves. */
const HARMLESS_AS_ROOT = ['runtime status', 'runtime stop', 'subagent-mcp setup', 'subagent-mcp wake']

function beforeAction(command: Command): void {
  if (!HARMLESS_AS_ROOT.includes(`${command.parent?.name()} ${command.name()}`))
    refuseRootOn(dataDirOf(process.env, process.cwd()))
  useWorkspaceAbove(command)
}

export async function runCli(entryPoint: string, args: string[]): Promise<void> {
  const program = new Command('subagent-mcp')
    .description('Subagents for any MCP host. With no arguments it serves MCP on stdio.')
    .version(VERSION, '--version')
    .option(
      '-C, --workspace <folder>',
      'the workspace (default: SUBAGENT_WORKSPACE, else this folder or the nearest above with agents)',
      folderPath,
    )
    .on('option:workspace', (folder: string) => (process.env.SUBAGENT_WORKSPACE = folderPath(folder)))
    .hook('preAction', (_, command) => beforeAction(command))
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError() {} })
    .exitOverride()
  addRunCommand(program, entryPoint)
  addWorkflowCommand(program, entryPoint)
  addSendCommand(program, entryPoint)
  addWaitCommand(program, entryPoint)
  addWithdrawCommand(program, entryPoint)
  addStopCommand(program, entryPoint)
  addLandCommand(program, entryPoint)
  addApprovalCommands(program, entryPoint)
  addLsCommand(program, entryPoint)
  addCostCommand(program, entryPoint)
  addShowCommand(program, entryPoint)
  addWatchCommand(program, entryPoint)
  addRmCommand(program, entryPoint)
  addPruneCommand(program, entryPoint)
  addReclaimCommand(program, entryPoint)
  addAgentsCommand(program)
  addDoctorCommand(program, entryPoint)
  addSetupCommand(program, entryPoint)
  addWakeCommand(program, entryPoint)
  addServeCommand(program, entryPoint)
  addRuntimeCommand(program, entryPoint)
  addUiCommand(program, entryPoint)

  // A reader that closes the pipe early, such as `head`, is not a failure.
  const onClosedPipe = (error: Error): void => process.exit(errnoOf(error) === 'EPIPE' ? process.exitCode : 1)
  for (const stream of [process.stdout, process.stderr]) stream.on('error', onClosedPipe)
  try {
    await program.parseAsync(args, { from: 'user' })
  } catch (error) {
    printFailure(error, args)
  }
}
