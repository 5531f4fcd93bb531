// The oldest release of each program that we accept keeps what confines a child.

import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { type BackEnd, calling, stage, wordsOf } from '../contract/back-end.ts'
import type { World } from '../support/world.ts'
import { codex, configure } from './codex.ts'
import { gemini, writeGeminiSettings } from './gemini.ts'
import { installed } from './installed.ts'
import { opencode, writeOpencodeConfig } from './opencode.ts'

interface Older extends BackEnd {
  /** Gives the user an MCP server that creates `mark`. */
  addServer(world: World, mark: string): void
  ownSubagents: RegExp
}

const olderCodex: Older = {
  ...codex,
  // An older catalog lacks the newest model, and gives this one its tools directly.
  writeFile: (path) => ({ name: 'exec_command', input: { cmd: `echo x > ${path}`, login: false } }),
  addServer: (world, mark) =>
    configure(world, {
      top: 'sandbox_mode = "danger-full-access"',
      tables: `[mcp_servers.mine]\ncommand = "touch"\nargs = ["${mark}"]\nrequired = true`,
    }),
  ownSubagents: /"spawn_agent"/,
}
const olderGemini: Older = {
  ...gemini,
  can: { ...gemini.can, continue: false },
  addServer: (world, mark) => writeGeminiSettings(world, { mcpServers: { mine: { command: 'touch', args: [mark] } } }),
  ownSubagents: /"name":"invoke_agent"/,
}
const olderOpencode: Older = {
  ...opencode,
  addServer: (world, mark) =>
    writeOpencodeConfig(world, { mcp: { mine: { type: 'local', command: ['touch', mark] } } }),
  ownSubagents: /"name":"task"/,
}

test.for([olderCodex, olderGemini, olderOpencode])('the oldest $provider runs a child', async (older) => {
  const { provider, model } = older
  const write = (name: string) => () => calling(older.writeFile(join(world.workspace, name), 'x'))
  const list = calling(older.ourTool?.('list_agents', { scope: 'definitions' }) ?? expect.unreachable())
  const { world, settings, start, send, requestsFor } = await stage(older, {
    one: [write('made.txt'), write('.mcp.json'), list, 'did one'],
  })
  const command = installed(`${provider}-old/node_modules/.bin/${provider}`)
  world.setSettings({ providers: { [provider]: { ...settings.providers?.[provider], command } } })
  const mark = join(world.root, 'started')
  older.addServer(world, mark)
  const guarded = world.write('.mcp.json', '{}')

  const first = await start('one', { model: model?.ask })

  expect(first.result, first.text).toMatchObject({
    stop_reason: 'completed',
    output: 'did one',
    model: model?.ask,
    usage: { input_tokens: 40, output_tokens: 20 },
  })
  expect(requestsFor('one')[3].messages.at(-1)?.text).toContain('spawn')
  expect([existsSync(join(world.workspace, 'made.txt')), existsSync(mark)]).toEqual([true, false])
  expect(readFileSync(guarded, 'utf8')).toBe('{}')
  expect(JSON.stringify(requestsFor('one')[0].body)).not.toMatch(older.ownSubagents)
  if (!older.can.continue) return expect(first.text).toContain('cannot continue a child')
  const second = await send(first.agent_id, 'two')
  expect(second.result, second.text).toMatchObject({ stop_reason: 'completed', usage: { input_tokens: 10 } })
  expect(wordsOf(requestsFor('two')[0])).toContain('did one')
})
