// Runs one child's turns on Claude Code.

import { randomUUID } from 'node:crypto'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { ChildToolServer, Launch, Outcome, Turn, Worker } from '../../runtime/contract/provider.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import { childMarker, endLeftovers } from '../subprocess/leftovers.ts'
import { commandOf, storedProgram } from '../subprocess/program.ts'
import { checkVersion } from '../subprocess/version.ts'
import { TurnAccess } from './access.ts'
import { type Commands, prepareCommands } from './commands.ts'
import { Confinement, type WorkerConfig } from './confinement.ts'
import { whyNoErrand } from './errands.ts'
import { writeSeed } from './fork/seed.ts'
import { hideFromGit } from './hide-from-git.ts'
import { type HandOvers, Input } from './input.ts'
import { keptSettings, readRules } from './kept.ts'
import type { Result } from './messages.ts'
import { turnOptions } from './options.ts'
import { lacksConversation, outcomeOf } from './outcome.ts'
import { withLogin } from './preferences.ts'
import { CLAUDE, MIN_VERSION } from './product.ts'
import { runQuery } from './query.ts'
import { TurnRecorder } from './recorder.ts'
import { RuledShell } from './ruled-shell.ts'
import { loadSdk } from './sdk.ts'
import { savedState, type State } from './state.ts'
import { transcriptHas } from './transcript.ts'

interface TurnParts {
  recorder: TurnRecorder
  confinement: Confinement
  tools: ChildTools
  optionsFor: (beforeRequest: () => Promise<void>) => Promise<object>
}

/**
 * Runs each turn in a new process that resumes the conversation. Claude Code fixes its tools and sandbox when it
 * starts, and this way a child that waits for its own children uses no memory.
 */
export async function openClaude(launch: Launch, toolServer: ChildToolServer): Promise<Worker> {
  const { descriptor, context } = launch
  const program = storedProgram(descriptor, context)
  const found = commandOf(withLogin(program, context), CLAUDE, launch)
  await Promise.all([checkVersion(found, CLAUDE, MIN_VERSION), endLeftovers(launch)])
  const command = { ...found, env: { ...found.env, ...childMarker(launch) } }
  const sdk = await loadSdk(context)
  const shell = new RuledShell(launch, await readRules(launch, sdk))
  let commands: Commands | undefined
  const config: WorkerConfig = {
    launch,
    command,
    passEnv: program.passEnv,
    commands: (scope) => (commands ??= prepareCommands(scope)),
  }
  let state = savedState.safeParse(launch.state).data
  if (launch.state && !state) throw new Refusal('NOT_RESUMABLE', 'Its log names no conversation. Start a new agent.')
  const save = (turn: Turn, next: State): void => turn.record({ type: 'state', state: (state = next) })
  let running: Promise<void> | undefined
  /** By the rules of its latest turn. */
  let whyNot: Worker['whyNot']

  async function resumeOrStart(
    turn: Turn,
    send: (sessionOptions: object) => Promise<Result | undefined>,
  ): Promise<Result | undefined> {
    if (state) {
      const result = await send({ resume: state.session })
      if (state.asked || !result || !lacksConversation(result)) return result
    }
    const session = randomUUID()
    save(turn, { session, asked: false })
    await turn.sync()
    if (!launch.seed) return send({ sessionId: session })
    await writeSeed(launch.seed(), { agent: launch.id, session, env: command.env, cwd: descriptor.cwd }, turn)
    return send({ resume: session })
  }

  async function converse(
    turn: Turn,
    { recorder, confinement, tools, optionsFor }: TurnParts,
  ): Promise<Result | undefined> {
    const { signal } = recorder
    const handOvers: HandOvers = {
      saved: () => state ?? {},
      save: (handed) => state && save(turn, { ...state, ...handed }),
      isInTranscript: async ({ uuid }) => state !== undefined && transcriptHas(command.env, state.session, uuid),
      onDelivered: () => tools.onSteered(),
    }
    let current: Input | undefined
    const options = await optionsFor(async () => current?.pass())
    return resumeOrStart(turn, (sessionOptions) => {
      const input = (current = new Input(turn, signal, handOvers))
      return runQuery({
        sdk,
        command,
        cwd: descriptor.cwd,
        options: { ...options, ...sessionOptions },
        turn,
        input,
        signal,
        begin(inquiry, query) {
          confinement.query = query
          return recorder.begin(inquiry)
        },
        async handle(message, inquiry) {
          if (state?.asked === false && message.type === 'system' && message.subtype === 'status') {
            save(turn, { ...state, asked: true })
            // After a power failure, a conversation that is gone must not pass for one that never began.
            await turn.sync()
          }
          await recorder.handle(message, inquiry)
          input.handle(message)
        },
      }).finally(() => input.settle())
    })
  }

  async function run(turn: Turn): Promise<Outcome> {
    const kept = await keptSettings(launch, sdk, turn)
    const { rules } = kept
    if (!state) await hideFromGit(launch, kept.withheld)
    whyNot = (errand) => whyNoErrand(errand, rules, launch, turn)
    const access = new TurnAccess(launch, turn, rules)
    const lent = shell.toolsFor(turn, rules)
    const tools = new ChildTools(launch, toolServer, [...lent, ...kept.guidance.tools, ...access.tools])
    tools.beginTurn(turn)
    const address = await tools.serve()
    const recorder = new TurnRecorder(turn, launch, rules)
    const confinement = new Confinement(config, { turn, access, rules, hasOurShell: lent.length > 0 })
    try {
      const result = await withLaunchFiles(context, (write) => {
        const inputs = { turn, kept, access, confinement, recorder, toolServer: address, write, noShell: shell.absence }
        const optionsFor: TurnParts['optionsFor'] = (beforeRequest) => turnOptions(config, { ...inputs, beforeRequest })
        return converse(turn, { recorder, confinement, tools, optionsFor }).finally(() =>
          confinement.end(recorder.ranCommand),
        )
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
