import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { createRepository } from '../support/repository.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { createWorld } from '../support/world.ts'
import { claudeProgram, KEY } from './claude-code.ts'

const TASK = 'Say what a.txt holds.'
const FILES = {
  'a.txt': 'pelican\n',
  'CLAUDE.md': 'Indent with tabs. See @docs/tests.md\n',
  'docs/tests.md': 'Test with make check.\n',
  '.claude/rules/names.md': 'Name things in full.\n',
  '.claude/skills/release/SKILL.md': '---\nname: release\ndescription: Cuts a release\n---\nTag it.\n',
}

const isChild = ({ messages }: ModelRequest) =>
  messages.some(({ role, text }) => role === 'user' && text.includes(TASK))

test("a child knows what Claude Code's own subagent knows, in under 0.6 of the bytes", async () => {
  const delegate = { description: 'Read', prompt: TASK, subagent_type: 'general-purpose', run_in_background: false }
  const world = await createWorld({
    script: (request) =>
      isChild(request) || request.messages.some(({ role }) => role === 'tool')
        ? 'ok'
        : { calls: [{ name: 'Agent', input: delegate }] },
    // So that it is offered every tool.
    settings: { allowedDomains: ['example.org'], endpoints: { anthropic: {} } },
  })
  createRepository(world, FILES)
  const api = { ANTHROPIC_BASE_URL: world.model.url, ANTHROPIC_API_KEY: KEY }
  const quiet = { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1', DISABLE_AUTOUPDATER: '1' }
  const host = promisify(execFile)(claudeProgram(), ['-p', 'go', '--permission-mode', 'default'], {
    cwd: world.workspace,
    env: { HOME: world.home, PATH: process.env.PATH, ...api, ...quiet },
  })
  host.child.stdin?.end()
  await host
  const theirs = world.model.requests.splice(0).find(isChild)

  const runtime = await world.runtime({ env: api })
  await runtime.wait([(await runtime.startContinuable({ prompt: TASK, model: `anthropic/${theirs.model}` })).id])
  const [ours] = world.model.requests

  const [ourText, theirText] = [ours, theirs].map(({ body }) => JSON.stringify(body))
  for (const known of [
    'with tabs',
    'make check',
    'in full',
    'Cuts a release',
    'ranch: main',
    ' Begin',
    world.workspace,
  ])
    expect([ourText.includes(known), theirText.includes(known)], known).toEqual([true, true])
  expect(ours.tools).toEqual(expect.arrayContaining(['subagent', 'shell', 'skill', 'web_fetch']))
  const [ourBytes, theirBytes] = [ourText, theirText].map((text) => Buffer.byteLength(text))
  console.log(`First request: ${ourBytes} bytes, against Claude Code's ${theirBytes}`)
  expect(ourBytes / theirBytes).toBeLessThan(0.6)
})
