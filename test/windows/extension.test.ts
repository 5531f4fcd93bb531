import { copyFileSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { builtExtension, desktopOf, scriptedAnswers } from '../extension/desktop.ts'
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
