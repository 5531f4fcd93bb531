import { setTimeout } from 'node:timers/promises'
import type { Command } from 'commander'
import * as z from 'zod'
import { locationsOf } from '../config/locations.ts'
import { Link, LinkLost } from '../daemon/link.ts'
import { addCommand, type JsonOption } from './command.ts'
import { defaultContext } from './default-context.ts'
import { print, writeLine } from './output.ts'

/** It reaches the model outside any tool result, so it holds nothing that a child wrote. */
export const WAKE_MESSAGE =
  'A subagent has settled, sent a report or asked for access. Call the wait_agent tool with timeout_seconds 0 to read it.'

/** The exit code on which Claude Code wakes its model, with our stderr. */
const WAKE_EXIT_CODE = 2
/** Time for the host's server to bring a crashed runtime back. */
const RECONNECT_MS = 5000

const reply = z.object({ due: z.boolean() })

/** Whether a notice arrived for that host. It starts no runtime and skips the settings, which may be broken. */
export async function waitForNotice(dataDir: string, hostPid: number): Promise<boolean> {
  for (;;) {
    let link: Link | undefined
    try {
      link = await Link.open(dataDir)
      if (!link) return false
      await link.configure(defaultContext({ workspace: dataDir, dataDir, settingsFile: dataDir, env: {} }))
      return reply.parse(await link.call('wake', { hostPid })).due
    } catch (error) {
      if (!(error instanceof LinkLost)) throw error
      if (await link?.closed) return false
      await setTimeout(RECONNECT_MS)
    } finally {
      link?.close()
    }
  }
}

export function addWakeCommand(program: Command): void {
  addCommand(program, 'wake [data-dir]', "Claude Code's Stop hook: exits 2 when one of its children has news").action(
    async (dataDir: string | undefined, options: JsonOption) => {
      // Claude Code is the parent of both its hooks and its servers, so our parent's id picks out this window's children.
      const due = await waitForNotice(dataDir ?? locationsOf(process.env).dataDir, process.ppid)
      if (options.json) print(options, { due }, '')
      if (!due) return
      writeLine(process.stderr, WAKE_MESSAGE)
      process.exitCode = WAKE_EXIT_CODE
    },
  )
}
