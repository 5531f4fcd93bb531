// Starts a DeepSeek Harness process and completes its handshake.

import * as z from 'zod'
import type { Context } from '../../runtime/contract/settings.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import type { Command } from '../subprocess/program.ts'
import { connectRpc, type Rpc } from '../subprocess/rpc.ts'
import { spawnWatched } from '../subprocess/spawn.ts'
import { routeOf } from './model.ts'
import { type Profile, profileArguments } from './profile.ts'

const initializeReply = z.object({ serverInfo: z.object({ name: z.literal('deepseek-harness-sdk-runtime') }) })

/** This version of DeepSeek Harness has no `sdk` profile. */
export class NoSdkProfile extends Error {}

/** One process of DeepSeek Harness, past its handshake. */
export interface Harness extends Rpc {
  close(): Promise<unknown>
}

export interface HarnessOptions extends Profile {
  context: Context
  cwd: string
  /** `model`, or `route/model` for another of its model providers. */
  model: string
  notification(method: string, params: unknown): void
  signal: AbortSignal
}

export function startHarness(command: Command, options: HarnessOptions): Promise<Harness> {
  const { cwd, signal } = options
  return withLaunchFiles(options.context, async (write) => {
    const args = [...command.args, ...profileArguments(command, options, write)]
    const program = spawnWatched(command.path, args, { cwd, env: command.env })
    let startError = ''
    // Keep the line with the cause: a failed start ends with pages of stack trace, which push it out of the stderr
    // tail.
    program.stderr.on('data', (chunk) => (startError = /^Error: dsh: .*/m.exec(String(chunk))?.[0] ?? startError))
    // No request handler is needed: it asks for approvals only if the client offers them, and otherwise refuses by
    // itself.
    const rpc = connectRpc('DeepSeek Harness', program, { notification: (...given) => options.notification(...given) })
    try {
      const reply = await rpc.request('initialize', { cwd, ...routeOf(options.model) }, signal)
      if (!initializeReply.safeParse(reply).success) throw new Error('It is not the SDK runtime of DeepSeek Harness.')
      // It does not exit when its input ends, so it is asked to shut down.
      return { ...rpc, close: () => program.close(() => rpc.request('shutdown', {})) }
    } catch (error) {
      await program.kill()
      const printed = startError || program.stderrTail()
      if (printed.includes('profile "sdk" does not exist')) throw new NoSdkProfile(`${printed}.`)
      if (!startError.includes('failed to load')) throw startError ? new Error(`${startError}.`) : error
      throw new Error(
        `${startError}. It needs Node 22.19 or 24, which PATH in providers.${command.provider}.env can lead to. If it has that, check its plugins.`,
      )
    }
  })
}
