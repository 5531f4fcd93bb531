import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { onTestFinished } from 'vitest'
import { hostNamed } from '../../src/cli/setup/hosts.ts'
import { runSetup } from '../../src/cli/setup/run-setup.ts'
import type { Choices } from '../../src/cli/setup/draft-changes.ts'
import { locationsOf } from '../../src/config/locations.ts'
import { HOST_FILES } from '../../src/runtime/contract/config-files.ts'
import { decode } from '../../src/runtime/util/decode.ts'
import { homeVariables, PATH, WINDOWS } from '../support/system.ts'

export const SERVER_COMMAND = { node: '/opt/node 22/bin/node', server: '/opt/subagent-mcp/dist/server.js' }
/** What Codex's entry always has on this system. */
export const CODEX_ENV = WINDOWS ? { SUBAGENT_LEAVE_JOB: '1' } : undefined

/** An empty home in which setup runs in this process. */
export function machine(name: string, variables: (home: string) => Record<string, string> = () => ({})) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'sa-setup-')))
  onTestFinished(() => rmSync(home, { recursive: true, force: true }))
  const env = { ...homeVariables(home), [PATH]: join(home, 'bin'), ...variables(home) }
  const host = hostNamed(name)
  const target = { host, serverCommand: SERVER_COMMAND, env, cwd: home }
  const file = HOST_FILES[host.name].main(env)
  const read = (path = file) => readFileSync(path, 'utf8')
  return {
    ...locationsOf(env),
    target,
    file,
    read,
    entry: () => host.format.parse(decode(readFileSync(file)), file)[host.servers].subagent,
    json: (path: string) => JSON.parse(read(path)),
    files: () => readdirSync(home, { recursive: true }),
    put: (content: string | Buffer, path = file, mode = 0o644) => {
      mkdirSync(dirname(path), { recursive: true })
      writeFileSync(path, content, { mode })
      return path
    },
    show: (choices: Choices = {}) => runSetup(target, choices, false),
    write: (choices: Choices = {}) => runSetup(target, choices, true),
  }
}
