import { type Command, Option } from 'commander'
import { depthOf } from '../config/context.ts'
import { locationsOf } from '../config/locations.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { addCommand, type JsonOption } from './command.ts'
import { print, writeLine } from './output.ts'
import { serverCommandOf } from './setup/lasting-path.ts'
import { runHook, waitInBackground } from './wake/gemini.ts'
import { conversationOfProcess, Journal } from './wake/journal.ts'
import { awaitWake, type Timing } from './wake/waiter.ts'

/** The exit code on which Claude Code wakes its model, with our stderr. Our plugin for opencode does the same. */
const WAKE_EXIT_CODE = 2

interface Options extends JsonOption {
  claude?: 'began' | 'left'
  gemini?: 'began' | 'ended' | 'left' | 'wait'
  conversation?: string
  deleted?: string
}

/** What Claude Code's Stop hook does. */
export function awaitWakeOfProcess(
  dataDir: string,
  hostPid: number,
  timing?: Partial<Timing>,
): Promise<string | undefined> {
  const journal = new Journal(dataDir, conversationOfProcess(hostPid))
  if (journal.exists) journal.append({ type: 'ended' })
  return awaitWake({ journal, hostPid, mayMissEnd: true, timing })
}

/** What opencode's plugin runs while a session is idle. It ends the process when a turn begins. */
function awaitWakeOfSession(journal: Journal): Promise<string | undefined> {
  if (journal.exists) journal.append({ type: 'ended' })
  return awaitWake({ journal })
}

async function wake(
  entryPoint: string,
  givenDataDir: string | undefined,
  { claude, gemini, conversation, deleted, ...options }: Options,
): Promise<void> {
  const dataDir = givenDataDir ?? locationsOf(process.env).dataDir
  if (gemini === 'wait') {
    if (conversation === undefined) throw new Refusal('INVALID_ARGUMENT', '--gemini wait needs --conversation.')
    const message = await waitInBackground(new Journal(dataDir, conversation))
    return print(options, { message }, message)
  }
  if (deleted !== undefined) return new Journal(dataDir, deleted).append({ type: 'left' })
  // A child that runs on one of these programs may load the user's hooks too.
  if ((gemini ?? claude) && depthOf(process.env) > 0) return
  if (gemini) {
    // Gemini allows only the very line that setup wrote.
    const { node, server } = serverCommandOf(entryPoint)
    const line = [node, server, 'wake', ...(givenDataDir === undefined ? [] : [givenDataDir])]
    return print({ json: true }, await runHook(gemini, dataDir, line), '')
  }
  if (claude) {
    const journal = new Journal(dataDir, conversationOfProcess(process.ppid))
    // The first `began` makes the journal, which shows the server that the hooks reach it.
    if (claude === 'began' || journal.exists) journal.append({ type: claude })
    return
  }
  const pointer = await (conversation === undefined
    ? awaitWakeOfProcess(dataDir, process.ppid)
    : awaitWakeOfSession(new Journal(dataDir, conversation)))
  if (options.json) print(options, { due: pointer !== undefined }, '')
  if (pointer === undefined) return
  writeLine(process.stderr, pointer)
  process.exitCode = WAKE_EXIT_CODE
}

export function addWakeCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'wake [data-dir]', 'for the hooks that setup installs: exits 2 when a child of the host has news')
    .addOption(
      new Option('--claude <event>').choices(['began', 'left']).conflicts(['gemini', 'conversation']).hideHelp(),
    )
    .addOption(new Option('--gemini <event>').choices(['began', 'ended', 'left', 'wait']).hideHelp())
    .addOption(new Option('--conversation <id>').hideHelp())
    .addOption(new Option('--deleted <conversation>').hideHelp())
    .action((dataDir: string | undefined, options: Options) => wake(entryPoint, dataDir, options))
}
