import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { onTestFinished } from 'vitest'
import { hostNamed } from '../../src/cli/setup/hosts.ts'
import { perform } from '../../src/cli/setup/perform.ts'
import type { Choices } from '../../src/cli/setup/plan.ts'
import { locationsOf } from '../../src/config/locations.ts'
import { HOST_FILES } from '../../src/runtime/contract/config-files.ts'
import { decode } from '../../src/runtime/util/decode.ts'

export const LAUNCH = { node: '/opt/node 22/bin/node', server: '/opt/subagent-mcp/dist/server.js' }

/** An empty home in which setup runs in this process. */
export function machine(name: string, variables: (home: string) => Record<string, string> = () => ({})) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'sa-setup-')))
  onTestFinished(() => rmSync(home, { recursive: true, force: true }))
  const env = { HOME: home, PATH: join(home, 'bin'), ...variables(home) }
  const host = hostNamed(name)
  const place = { host, launch: LAUNCH, env, cwd: home }
  const file = HOST_FILES[host.name].main(env)
  const read = (path = file) => readFileSync(path, 'utf8')
  return {
    ...locationsOf(env),
    place,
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
    show: (choices: Choices = {}) => perform(place, choices, false),
    write: (choices: Choices = {}) => perform(place, choices, true),
  }
}
