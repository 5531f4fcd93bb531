import { copyFileSync, mkdirSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { findProgram } from '../../src/providers/subprocess/find.ts'
import { builtExtension, desktopOf, scriptedAnswers } from '../extension/desktop.ts'
import { homeVariables } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

const { files } = builtExtension()

/** An MCP server is a subprocess, and so has a watcher. */
const NOTES = join(import.meta.dirname, '../long-work/notes-server.js')

test('the extension delegates and searches with no Node and with one off the Path, and never starts the application', async () => {
  const calls = [{ name: 'grep', input: { pattern: 'pelican' } }]
  const world = await createWorld({ script: ({ results }) => results[0] ?? { calls } })
  world.write('birds.txt', 'a pelican')
  const programs = join(world.root, 'Program Files')
  mkdirSync(join(programs, 'nodejs'), { recursive: true })
  const desktop = desktopOf(world, files)
  await desktop.install()
  const notes = { command: process.execPath, args: [NOTES, join(world.root, 'journal')] }
  const answers = { ...scriptedAnswers(world), settings: JSON.stringify({ mcpServers: { notes } }) }

  for (const hasNode of [false, true]) {
    if (hasNode) copyFileSync(process.execPath, join(programs, 'nodejs', 'node.exe'))
    // Windows sets the first from the second.
    const app = await desktop.open({ answers, env: { ProgramFiles: programs, ProgramW6432: programs } })
    const { result, text } = await app.call('subagent', { prompt: 'Search' })

    expect(result?.output, text).toContain('birds.txt')
    expect(JSON.stringify(world.model.requests.at(-1)?.body.tools)).toContain('notes')
    expect(await runtimeStatus(world.dataDir)).toMatchObject({ embedded: !hasNode })
    await app.quit()
  }
  expect(desktop.wasStartedAsNode()).toBe(false)
}, 300_000)

test("Claude Desktop's own claude.exe is never taken for Claude Code", async () => {
  const world = await createWorld()
  const { home, workspace, settingsFile } = world
  const alias = world.write(join(home, 'AppData/Local/Microsoft/WindowsApps/Claude.exe'), '')
  const env = { ...homeVariables(home), Path: dirname(alias) }
  const find = () => findProgram('claude', { env, workspace, settingsFile }).path?.toLowerCase()

  expect(find()).toBeUndefined()
  for (const path of ['AppData/Roaming/npm/claude.cmd', '.local/bin/claude.exe']) {
    const program = world.write(join(home, path), '')
    expect(find()).toBe(program.toLowerCase())
  }
})
