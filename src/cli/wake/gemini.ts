// What Gemini CLI runs for us: the hooks around a turn, and the command whose end wakes it.
import { json } from 'node:stream/consumers'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import { MAX_ROUNDS } from './history.ts'
import { Journal } from './journal.ts'
import { shellLine, WAITING_FLAGS } from './shell-line.ts'
import { awaitWake } from './waiter.ts'

const hookInput = z.object({ session_id: z.string() })

/** Gives what to print, which Gemini CLI hands to its model. */
export async function waitInBackground(journal: Journal): Promise<string> {
  if (journal.read().hasWaiter) return 'This command is running already, and will wake you.'
  const pointer = await awaitWake({ journal, mayMissEnd: true, stays: true })
  if (pointer) return `${pointer} If agents are still running then, start this command again.`
  return 'This command has nothing to watch, and will not wake you. Start it once an agent is running.'
}

/** Gives the hook's reply. `wake` is the command line that ran the hook, without its flags. */
export async function runHook(type: 'began' | 'ended' | 'left', dataDir: string, wake: string[]): Promise<object> {
  const input = hookInput.safeParse(await json(process.stdin).catch(() => undefined)).data
  if (!input)
    throw new Refusal('INVALID_ARGUMENT', "This is a hook of Gemini CLI, and needs that hook's JSON on stdin.")
  const journal = new Journal(dataDir, input.session_id)
  const wasAtBound = journal.read().rounds > MAX_ROUNDS
  if (journal.exists) journal.append({ type })
  if (type !== 'began') return {}
  // It comes from the user's own hook. Gemini rightly distrusts a command that a tool's result dictates.
  const command = shellLine([...wake, ...WAITING_FLAGS, input.session_id])
  const { rounds, hasWaiter } = journal.read()
  // No result asked for it while the bound held.
  const when = wasAtBound && rounds === 0 && !hasWaiter ? 'Now, and whenever' : 'Only when'
  const additionalContext = `${when} a result asks for the waiting command for subagents, call run_shell_command with is_background true and exactly this command: ${command}\n`
  return { hookSpecificOutput: { hookEventName: 'BeforeAgent', additionalContext } }
}
