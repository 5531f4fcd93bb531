import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import type { Launch, Outcome, Turn, ChildToolServer, Worker } from '../../runtime/contract/provider.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { commandOf, storedProgram } from '../subprocess/program.ts'
import { checkVersion } from '../subprocess/version.ts'
import { exchange } from './exchange.ts'
import type { Message, Result } from './messages.ts'
import { planTurn } from './options.ts'
import { lacksConversation, outcomeOf } from './outcome.ts'
import { CLAUDE, LEAST_VERSION } from './product.ts'
import { Recorder } from './recorder.ts'
import { loadSdk } from './sdk.ts'

/** `asked`: a model request was made in this conversation, so there is a history to lose. */
const savedState = z.object({ session: z.uuid(), asked: z.boolean() })
type State = z.infer<typeof savedState>

/**
 * Each turn is a process of its own that resumes the conversation. Claude fixes its tools and sandbox at its start,
 * and so a child that waits on its own children holds no memory.
 */
export async function openClaude(launch: Launch, toolServer: ChildToolServer): Promise<Worker> {
  const { descriptor, context } = launch
  const program = storedProgram(descriptor, context)
  const command = commandOf(program, CLAUDE, launch)
  await checkVersion(command, CLAUDE, LEAST_VERSION)
  const sdk = await loadSdk(context.dataDir)
  const setting = { launch, command, passed: program.passEnv }
  let state = savedState.safeParse(launch.state).data
  if (launch.state && !state) throw new Error('NOT_RESUMABLE: Its log names no conversation. Start a new agent.')
  let running: Promise<void> | undefined

  async function converse(turn: Turn, recorder: Recorder, options: object): Promise<Result | undefined> {
    const save = (next: State): void => turn.record({ type: 'state', state: (state = next) })
    const take = (message: Message): void => {
      if (state?.asked === false && message.type === 'system' && message.subtype === 'status')
        save({ ...state, asked: true })
      recorder.take(message)
    }
    const send = (which: object): Promise<Result | undefined> =>
      exchange({ sdk, command, cwd: descriptor.cwd, options: { ...options, ...which }, turn, take })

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
    const tools = new ChildTools(launch, toolServer)
    tools.begin(turn)
    const way = await tools.serve()
    const recorder = new Recorder(turn, launch)
    try {
      const { options, commands } = await planTurn(setting, { turn, recorder, way })
      const result = await converse(turn, recorder, options).finally(
        () => recorder.ranCommand && commands?.review(turn),
      )
      recorder.flush()
      const { answer: output, failure } = recorder
      if (!result) return { stopReason: 'aborted', output }
      return { ...tools.conclude(outcomeOf(result, failure, launch), output), output }
    } finally {
      await tools.close()
      recorder.flush()
    }
  }

  return {
    run(turn) {
      const outcome = run(turn)
      running = Promise.allSettled([outcome]).then(() => {})
      return outcome
    },
    close: () => running,
  }
}
