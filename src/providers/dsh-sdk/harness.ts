import * as z from 'zod'
import type { Context } from '../../runtime/contract/settings.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import type { Command } from '../subprocess/program.ts'
import { connectRpc, type Rpc } from '../subprocess/rpc.ts'
import { spawnWatched } from '../subprocess/spawn.ts'
import { type Profile, profileArguments } from './profile.ts'

export const DEFAULT_MODEL = 'deepseek-v4-flash'
const DEFAULT_ROUTE = 'deepseek-official'

const greeting = z.object({ serverInfo: z.object({ name: z.literal('deepseek-harness-sdk-runtime') }) })

/** One process of DeepSeek Harness, past its handshake. */
export interface Harness extends Rpc {
  close(): Promise<unknown>
}

export interface Boot extends Profile {
  context: Context
  cwd: string
  /** `model`, or `route/model` for another of its model providers. */
  model: string
  notification(method: string, params: unknown): void
  signal: AbortSignal
}

export function startHarness(command: Command, boot: Boot): Promise<Harness> {
  const { cwd, signal } = boot
  return withLaunchFiles(boot.context, async (write) => {
    const args = [...command.args, ...profileArguments(command, boot, write)]
    const program = spawnWatched(command.path, args, { cwd, env: command.env })
    let fault = ''
    // It ends a failed start with pages of stack, so the cause is not in the tail.
    program.stderr.on('data', (chunk) => (fault = /^Error: dsh: .*/m.exec(String(chunk))?.[0] ?? fault))
    // It asks for approvals and answers only of a client that offers them, and otherwise refuses by itself.
    const rpc = connectRpc('DeepSeek Harness', program, { notification: (...given) => boot.notification(...given) })
    try {
      const [, provider = DEFAULT_ROUTE, model] = /^(?:([^/]+)\/)?(.*)$/s.exec(boot.model) ?? []
      const reply = await rpc.request('initialize', { cwd, provider, model }, signal)
      if (!greeting.safeParse(reply).success) throw new Error('It is not the SDK runtime of DeepSeek Harness.')
      // The end of its input does not stop it.
      return { ...rpc, close: () => program.close(() => rpc.request('shutdown', {})) }
    } catch (error) {
      await program.kill()
      if (!fault.includes('failed to load')) throw fault ? new Error(`${fault}.`) : error
      throw new Error(
        `${fault}. It needs Node 22.19 or 24, which PATH in providers.${command.provider}.env can lead to. If it has that, check its plugins.`,
      )
    }
  })
}
