import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { CONFIG_HOME, DATA_HOME, homeVariables } from '../support/system.ts'

/** A home with a project folder, and a settings file in the default place if `content` is given. */
export function makeHome(content?: string | Buffer) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'subagent-config-')))
  onTestFinished(() => rmSync(home, { recursive: true, force: true }))
  const cwd = join(home, 'project')
  const folder = join(home, 'config', 'subagent-mcp')
  const file = join(folder, 'config.json')
  mkdirSync(cwd)
  mkdirSync(folder, { recursive: true })
  if (content !== undefined) writeFileSync(file, content)
  const env = { ...homeVariables(home), [CONFIG_HOME]: join(home, 'config'), [DATA_HOME]: join(home, 'data') }
  return { home, cwd, folder, file, env, dataDir: join(home, 'data', 'subagent-mcp') }
}
