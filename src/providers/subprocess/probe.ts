import { statSync } from 'node:fs'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { Delegation } from '../../runtime/contract/provider.ts'
import { launchFolder } from './launch-files.ts'
import type { Command } from './program.ts'
import { untilAborted } from '../timing.ts'

const ANSWER_SECONDS = 40

/** What programs answered to one question. Each is asked once, until its file or its settings change. */
export class Probes<Answer> {
  private readonly answers = new Map<string, Promise<Answer>>()

  /** `probe` runs the program in a folder that no repository controls. Its failure is a refusal, and is not kept. */
  ask(
    command: Command,
    { context, signal }: Pick<Delegation, 'context' | 'signal'>,
    probe: (cwd: string, signal: AbortSignal) => Promise<Answer>,
  ): Promise<Answer> {
    const { provider, path, args, env } = command
    const { ino, size, ctimeMs } = statSync(path)
    const key = JSON.stringify([path, args, ino, size, ctimeMs, env.PATH, context.settings.providers[provider]?.env])
    const ask = async (): Promise<Answer> => {
      const seconds = Math.min(ANSWER_SECONDS, context.settings.limits.maxSilentSeconds)
      // Not the caller's signal: other starts may be waiting for this answer.
      const overdue = AbortSignal.timeout(Math.ceil(seconds * 1000))
      try {
        return await probe(launchFolder(context), overdue)
      } catch (error) {
        this.answers.delete(key)
        const cause = overdue.aborted ? `It did not answer within ${seconds} s.` : messageOf(error)
        throw new Refusal(
          'NO_PROVIDER',
          `${path} cannot be used. ${cause} Its "command", "args" and "env" are set by providers.${provider} in ${context.settingsFile}.`,
        )
      }
    }
    const answer = this.answers.get(key) ?? Promise.resolve().then(ask)
    this.answers.set(key, answer)
    return untilAborted(answer, signal)
  }
}
