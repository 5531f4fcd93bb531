import { json } from 'node:stream/consumers'
import { type Command, Option } from 'commander'
import * as z from 'zod'
import { depthOf } from '../config/context.ts'
import { locationsOf } from '../config/locations.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { hasEnded } from '../runtime/util/server-id.ts'
import { addCommand, type JsonOption } from './command.ts'
import { print, writeLine } from './output.ts'
import { conversationOfProcess, Journal } from './wake/journal.ts'
import { awaitWake, type Timing } from './wake/waiter.ts'

/** The exit code on which Claude Code wakes its model, with our stderr. Our plugin for opencode does the same. */
const WAKE_EXIT_CODE = 2

const hookInput = z.object({ session_id: z.string() })

interface Options extends JsonOption {
  claude?: 'began' | 'left'
  gemini?: 'began' | 'ended' | 'left' | 'wait'
  conversation?: string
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

/** Gemini CLI hands its model whatever a background command has printed when it ends. */
async function waitInBackground(journal: Journal): Promise<string> {
  const { waiter } = journal.read()
  if (waiter !== undefined && !hasEnded(waiter)) return 'This command is running already, and will wake you.'
  const pointer = await awaitWake({ journal, mayMissEnd: true, stays: true })
  if (pointer) return `${pointer} If agents are still running then, start this command again.`
  return 'This command has nothing to watch, and will not wake you. wait_agent waits for agents.'
}

async function recordForGemini(dataDir: string, type: 'began' | 'ended' | 'left'): Promise<void> {
  const input = hookInput.safeParse(await json(process.stdin).catch(() => undefined)).data
  if (!input)
    throw new Refusal('INVALID_ARGUMENT', "This is a hook of Gemini CLI, and needs that hook's JSON on stdin.")
  const journal = new Journal(dataDir, input.session_id)
  if (journal.exists) journal.append({ type })
}

async function wake(dataDir: string, { claude, gemini, conversation, ...options }: Options): Promise<void> {
  if (gemini === 'wait') {
    if (conversation === undefined) throw new Refusal('INVALID_ARGUMENT', '--gemini wait needs --conversation.')
    const message = await waitInBackground(new Journal(dataDir, conversation))
    return print(options, { message }, message)
  }
  if (gemini) return recordForGemini(dataDir, gemini)
  if (claude) {
    // A child that runs on Claude Code may load the user's hooks too.
    if (depthOf(process.env) > 0) return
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

export function addWakeCommand(program: Command): void {
  addCommand(program, 'wake [data-dir]', 'for the hooks that setup installs: exits 2 when a child of the host has news')
    .addOption(
      new Option('--claude <event>').choices(['began', 'left']).conflicts(['gemini', 'conversation']).hideHelp(),
    )
    .addOption(new Option('--gemini <event>').choices(['began', 'ended', 'left', 'wait']).hideHelp())
    .addOption(new Option('--conversation <id>').hideHelp())
    .action((dataDir: string | undefined, options: Options) =>
      wake(dataDir ?? locationsOf(process.env).dataDir, options),
    )
}
