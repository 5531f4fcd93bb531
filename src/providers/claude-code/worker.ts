// Runs one child's turns on Claude Code.

import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { ChildToolServer, Launch, Outcome, Turn, Worker } from '../../runtime/contract/provider.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import { commandOf, storedProgram } from '../subprocess/program.ts'
import { checkVersion } from '../subprocess/version.ts'
import { type Commands, prepareCommands } from './commands.ts'
import { whyNoErrand } from './errands.ts'
import { hideFromGit } from './hide-from-git.ts'
import type { Inquiry } from './inquiry.ts'
import { keptSettings, readRules } from './kept.ts'
import type { Message, Result } from './messages.ts'
import { turnOptions } from './options.ts'
import { lacksConversation, outcomeOf } from './outcome.ts'
import { withLogin } from './preferences.ts'
import { CLAUDE, MIN_VERSION } from './product.ts'
import { runQuery } from './query.ts'
import { TurnRecorder } from './recorder.ts'
import { RuledShell } from './ruled-shell.ts'
import { loadSdk } from './sdk.ts'

/**
 * `asked` is true once the conversation has made a model request. From then on it has a history that must not be lost.
 */
const savedState = z.object({ session: z.uuid(), asked: z.boolean() })
type State = z.infer<typeof savedState>

/**
 * Runs each turn in a new process that resumes the conversation. Claude Code fixes its tools and sandbox when it
 * starts, and this way a child that waits for its own children uses no memory.
 */
export async function openClaude(launch: Launch, toolServer: ChildToolServer): Promise<Worker> {
  const { descriptor, context } = launch
  const program = storedProgram(descriptor, context)
  const command = commandOf(withLogin(program, context), CLAUDE, launch)
  await checkVersion(command, CLAUDE, MIN_VERSION)
  const sdk = await loadSdk(context.dataDir)
  const shell = new RuledShell(launch, await readRules(launch, sdk))
  let commands: Commands | undefined
  const config = {
    launch,
    command,
    passEnv: program.passEnv,
    commands: () => (commands ??= prepareCommands(launch)),
  }
  let state = savedState.safeParse(launch.state).data
  if (launch.state && !state) throw new Refusal('NOT_RESUMABLE', 'Its log names no conversation. Start a new agent.')
  let running: Promise<void> | undefined
  /** By the rules of its latest turn. */
  let whyNot: Worker['whyNot']

  async function resumeOrStart(turn: Turn, recorder: TurnRecorder, options: object): Promise<Result | undefined> {
    const save = (next: State): void => turn.record({ type: 'state', state: (state = next) })
    const begin = (inquiry: Inquiry): Promise<void> => recorder.begin(inquiry)
    const handle = (message: Message, inquiry: Inquiry): Promise<void> => {
      if (state?.asked === false && message.type === 'system' && message.subtype === 'status')
        save({ ...state, asked: true })
      return recorder.handle(message, inquiry)
    }
    const query = { sdk, command, cwd: descriptor.cwd, turn, signal: recorder.signal, begin, handle }
    const send = (sessionOptions: object): Promise<Result | undefined> =>
      runQuery({ ...query, options: { ...options, ...sessionOptions } })

    if (state) {
      const result = await send({ resume: state.session })
      if (state.asked || !result || !lacksConversation(result)) return result
    }
    const session = randomUUID()
    save({ session, asked: false })
    await turn.sync()
    return send({ sessionId: session })
  }

  async function run(turn: Turn): Promise<Outcome> {
    const kept = await keptSettings(launch, sdk, turn)
    if (!state) await hideFromGit(launch, kept.withheld)
    whyNot = (errand) => whyNoErrand(errand, kept.rules, launch, turn)
    const lent = shell.toolsFor(turn, kept.rules)
    const tools = new ChildTools(launch, toolServer, [...lent, ...kept.guidance.tools])
    tools.beginTurn(turn)
    const address = await tools.serve()
    const recorder = new TurnRecorder(turn, launch, kept.rules)
    try {
      const result = await withLaunchFiles(context, async (write) => {
        const inputs = { turn, kept, hasOurShell: lent.length > 0, recorder, toolServer: address, write }
        const { options, protection } = await turnOptions(config, inputs)
        return resumeOrStart(turn, recorder, options).finally(async () => {
          await protection?.placeholders.releaseAll()
          if (recorder.ranCommand) await protection?.report(turn)
        })
      })
      await recorder.flush()
      const { answer: output, apiError, gaveUp } = recorder
      if (gaveUp) return { ...gaveUp, output }
      if (!result) return { stopReason: 'aborted', output }
      return { ...tools.endTurn(outcomeOf(result, apiError, launch), output), output }
    } finally {
      await tools.close()
      await recorder.flush()
    }
  }

  return {
    run(turn) {
      const outcome = shell.during(turn, () => run(turn))
      running = Promise.allSettled([outcome]).then(() => {})
      return outcome
    },
    whyNot: (errand) => whyNot?.(errand),
    async close() {
      await running
      await Promise.all([commands?.close(), shell.close()])
    },
  }
}
