// Reads a session with `opencode export`. Its database has a private layout, and Node 20 has no SQLite.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { open, readFile, unlink } from 'node:fs/promises'
import { dirname } from 'node:path'
import { text } from 'node:stream/consumers'
import { stripVTControlCharacters } from 'node:util'
import * as z from 'zod'
import { describeIssues } from '../../runtime/contract/errors.ts'
import type { Lookup } from '../../runtime/contract/conversation.ts'
import { OPENCODE_PATH_VARIABLE } from '../../runtime/contract/origin-names.ts'
import { messageLimit } from '../../runtime/contract/response-limits.ts'
import { commandLine } from '../../runtime/util/command-line.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { launchFolder, withLaunchFiles } from '../subprocess/launch-files.ts'
import { type Command, commandOf, leastRights, programOf } from '../subprocess/program.ts'
import { describeExit } from '../subprocess/spawn.ts'
import { opencodeMessage } from './opencode-history.ts'
import { productOf } from './product.ts'

const EXPORT_MS = 40_000
const STDERR_CHARS = 500
const QUIET_ENV = { OPENCODE_DISABLE_AUTOUPDATE: '1', OPENCODE_DISABLE_MODELS_FETCH: '1' }

const exported = z.object({ info: z.object({ directory: z.string() }), messages: z.array(opencodeMessage) })
export type Exported = z.infer<typeof exported>

/**
 * The host's own program, unless an update has removed it. Otherwise the provider's, without its `env`, which may give
 * children another database than the host's.
 */
function commandIn({ context }: Lookup): Command {
  const { command = 'opencode', args = [] } = context.settings.providers.opencode ?? {}
  const wrapper = args.slice(0, Math.max(0, args.indexOf('acp')))
  const own = context.env[OPENCODE_PATH_VARIABLE]
  const program = programOf('opencode', own && existsSync(own) ? { command: own } : { command, args: wrapper }, context)
  return commandOf(program, productOf('opencode'), leastRights({ context }))
}

/** Throws an error whose message says what went wrong. */
export function exportSession(id: string, lookup: Lookup): Promise<Exported> {
  const { path, args, env } = commandIn(lookup)
  return withLaunchFiles(lookup.context, async (write) => {
    // Into a file: it exits without waiting for a pipe to drain.
    const [out, errors] = [write('session.json', ''), write('errors.txt', '')]
    const [stdout, stderr] = await Promise.all([open(out, 'w+'), open(errors, 'w')])
    try {
      // So that no copy of the conversation stays behind if we are killed.
      await unlink(out)
      // It may exit with a lock in its state folder, for which the user's next opencode would wait a minute.
      const variables = { ...env, ...QUIET_ENV, XDG_STATE_HOME: dirname(out) }
      const line = commandLine(path, [...args, 'export', '--pure', id], variables)
      const program = spawn(line.file, line.args, {
        ...line.options,
        // No repository's plugins are found from there.
        cwd: launchFolder(lookup.context),
        stdio: ['ignore', stdout.fd, stderr.fd],
        signal: lookup.signal,
        timeout: EXPORT_MS,
        killSignal: 'SIGKILL',
      })
      const [code, signal] = await once(program, 'exit')
      if (code !== 0) {
        const printed = oneLine(stripVTControlCharacters(await readFile(errors, 'utf8')))
        throw new Error(`"${path} export" ${describeExit({ code, signal }, ellipsize(printed, STDERR_CHARS))}`)
      }
      if ((await stdout.stat()).size > messageLimit(128)) throw new Error('its session is too large to read')
      const session = exported.safeParse(parseJson(await text(stdout.createReadStream({ start: 0 }))))
      if (session.success) return session.data
      throw new Error(`"${path} export" printed what this release cannot read (${describeIssues(session.error)})`)
    } finally {
      await Promise.all([stdout.close(), stderr.close()])
    }
  })
}
