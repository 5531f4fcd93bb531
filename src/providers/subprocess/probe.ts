import { statSync } from 'node:fs'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import { settingsPlace } from '../../runtime/contract/extension-form.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { untilAborted } from '../../runtime/util/in-time.ts'
import { launchFolder } from './launch-files.ts'
import type { Command, Program } from './program.ts'

const PROBE_SECONDS = 40

export interface Asking {
  program: Program
  context: Context
  signal?: AbortSignal
}

interface Question {
  context: Context
  /** Tells apart several questions to one program. */
  topic?: string
  signal?: AbortSignal
}

function keyOf({ provider, path, args, env }: Command, { context, topic }: Question): string {
  const { ino, size, ctimeMs } = statSync(path)
  return JSON.stringify([path, args, ino, size, ctimeMs, env.PATH, context.settings.providers[provider]?.env, topic])
}

/** Caches what a probe found out about each program, until the program's file or settings change. */
export class ProbeCache<Result> {
  private readonly results = new Map<string, Promise<Result>>()

  /**
   * `probe` is given a folder that no repository controls, to run the program in. If it fails, that becomes a refusal
   * and is not cached.
   */
  get(
    command: Command,
    question: Question,
    probe: (cwd: string, signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const { provider, path } = command
    const { context, signal } = question
    const key = keyOf(command, question)
    const runProbe = async (): Promise<Result> => {
      const seconds = Math.min(PROBE_SECONDS, context.settings.limits.maxSilentSeconds)
      // Not the caller's signal: other starts may be waiting for the same result.
      const timeout = AbortSignal.timeout(Math.ceil(seconds * 1000))
      try {
        return await probe(launchFolder(context), timeout)
      } catch (error) {
        this.results.delete(key)
        const cause = timeout.aborted ? `It did not answer within ${seconds} s.` : messageOf(error)
        throw new Refusal(
          'NO_PROVIDER',
          `${path} cannot be used. ${cause} Its "command", "args" and "env" are set by providers.${provider} in ${settingsPlace(context)}.`,
        )
      }
    }
    const result = this.results.get(key) ?? Promise.resolve().then(runProbe)
    this.results.set(key, result)
    return untilAborted(result, signal)
  }

  /** `judge` gives or throws a reason to refuse. The facts are then forgotten, as the user may go and change them. */
  async judge<Why>(
    command: Command,
    question: Question,
    probe: (cwd: string, signal: AbortSignal) => Promise<Result>,
    judge: (facts: Result) => Why | undefined,
  ): Promise<Why | undefined> {
    const facts = await this.get(command, question, probe)
    let accepted = false
    try {
      const why = judge(facts)
      accepted = why === undefined
      return why
    } finally {
      if (!accepted) this.results.delete(keyOf(command, question))
    }
  }
}
