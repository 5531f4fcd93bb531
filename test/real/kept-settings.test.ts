// What the user has set in each program holds for a child on it: default model, deny rules, instructions and skills.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { calling, cue, stage, wordsOf } from '../contract/back-end.ts'
import type { World } from '../support/world.ts'
import { CATALOG_MODEL, codex, configure, shell } from './codex.ts'
import { dsh } from './dsh.ts'
import { gemini } from './gemini.ts'
import { opencode, writeOpencodeConfig } from './opencode.ts'

const SKILL = '---\nname: herons\ndescription: How to count herons\n---\nCount their legs and halve.\n'
const inHome = (world: World, path: string, text: string) => world.write(join(world.home, path), text)
const made = (world: World, ...names: string[]) => names.filter((name) => existsSync(join(world.workspace, name)))
const times = (words: string, phrase: string) => words.split(phrase).length - 1

describe('Codex', () => {
  test("keeps the user's model, effort, instructions and skills", async () => {
    const { world, start, requestsFor } = await stage(codex, {
      learn: [calling(shell('cat ~/.codex/skills/herons/SKILL.md')), ([result]) => result],
    })
    configure(world, { top: 'developer_instructions = "Answer in verse."\nmodel_reasoning_effort = "high"' })
    inHome(world, '.codex/AGENTS.md', 'Mind the pelican.')
    inHome(world, '.codex/skills/herons/SKILL.md', SKILL)

    const { result } = await start('learn')

    const words = wordsOf(requestsFor('learn')[0])
    const phrases = ['Mind the pelican.', 'herons/SKILL.md', 'Answer in verse.']
    expect(phrases.map((phrase) => times(words, phrase))).toEqual([1, 1, 1])
    expect(requestsFor('learn')[0].body).toMatchObject({ reasoning: { effort: 'high' } })
    expect(result).toMatchObject({ model: CATALOG_MODEL, output: expect.stringContaining('Count their legs') })
  })

  test.for(['workspace-write', 'full-access'] as const)(
    'in %s runs no command that the user forbids',
    async (sandbox) => {
      const parts = { run: [calling(shell('touch denied.txt')), calling(shell('mkdir fine')), 'done'] }
      const { world, start, requestsFor } = await stage(codex, parts, { settings: { sandbox } })
      inHome(world, '.codex/rules/default.rules', 'prefix_rule(pattern=["touch"], decision="forbidden")')

      await start('run')

      expect(made(world, 'denied.txt', 'fine')).toEqual(['fine'])
      expect(requestsFor('run')[0].tools).not.toContain('mcp__subagent_runtime.shell')
    },
  )

  test.for(['read-only', 'workspace-write', 'full-access'] as const)(
    "in %s reads nothing that the user's permission profile denies",
    async (sandbox) => {
      const look = calling(shell('cat plain.txt secret.txt inner/a.env ../private/note'))
      const parts = { look: [look, ([result]: string[]) => result] }
      const { world, start, requestsFor } = await stage(codex, parts, { settings: { sandbox } })
      world.write('plain.txt', 'readable')
      for (const file of ['secret.txt', 'inner/a.env', '../private/note']) world.write(file, 'pelican')
      const tables = `[permissions.base.filesystem]
        ":root" = "read"
        "${world.root}/private" = "deny"
        [permissions.mine]
        extends = "base"
        [permissions.mine.filesystem.":workspace_roots"]
        "." = "write"
        "secret.txt" = "deny"
        "**/*.env" = "deny"`
      configure(world, { top: 'default_permissions = "mine"', tables })

      const { result, text } = await start('look')

      expect(result.output, text).toContain('readable')
      expect(result.output).not.toContain('pelican')
      expect(requestsFor('look')[0].tools).not.toContain('mcp__subagent_runtime.shell')
    },
  )

  test('gets no denied file by an attachment, a check or a child on another provider', async () => {
    const asking = (more: object) =>
      calling(codex.ourTool('subagent', { prompt: cue('below'), provider: 'codex', ...more }))
    const tries = [{ files: ['secret.txt'] }, { check: 'cat secret.txt' }, { provider: 'spawn' }, {}]
    const { world, start, requestsFor } = await stage(codex, { ask: [...tries.map(asking), 'done'] })
    const secret = world.write('secret.txt', 'pelican')
    configure(world, {
      top: 'default_permissions = "mine"',
      tables: `[permissions.mine.filesystem]\n":root" = "read"\n"${secret}" = "deny"`,
    })

    const { result, text } = await start('ask')

    expect(result.denied, text).toEqual([`file ${secret}`, 'check cat secret.txt', 'provider spawn'])
    expect(requestsFor('below')).toHaveLength(1)
  })
})

test("Gemini CLI keeps the user's model, instructions, skills, and deny rules with their exceptions", async () => {
  const write = (name: string) => calling(gemini.writeFile(name, 'x'))
  const touch = calling({ name: 'run_shell_command', input: { command: 'touch touched.txt' } })
  const learn = calling({ name: 'activate_skill', input: { name: 'herons' } })
  const { world, start, requestsFor } = await stage(gemini, {
    run: [learn, write('a.lock'), write('open.lock'), write('b.txt'), touch, ([result]) => result],
  })
  const rule = (fields: string, decision: string, priority: number) =>
    `[[rule]]\n${fields}\ndecision = "${decision}"\npriority = ${priority}\n`
  const rules = [
    rule(`toolName = "write_file"\nargsPattern = '[.]lock'`, 'deny', 10),
    rule(`toolName = "write_file"\nargsPattern = 'open[.]lock'`, 'allow', 20),
    rule('toolName = "run_shell_command"\ncommandPrefix = "touch"', 'deny', 10),
  ]
  inHome(world, '.gemini/policies/mine.toml', rules.join(''))
  inHome(world, '.gemini/GEMINI.md', 'Mind the pelican.')
  inHome(world, '.gemini/skills/herons/SKILL.md', SKILL)

  const { result } = await start('run')

  expect(made(world, 'a.lock', 'open.lock', 'b.txt', 'touched.txt')).toEqual(['open.lock', 'b.txt'])
  expect(times(wordsOf(requestsFor('run')[0]), 'Mind the pelican.')).toBe(1)
  expect(result).toMatchObject({ output: expect.stringContaining('Count their legs'), model: 'gemini-2.5-flash' })
})

test("opencode keeps the user's instructions and skills, and the model and deny rules of their default agent", async () => {
  const touch = calling({ name: 'bash', input: { command: 'touch denied.txt', description: 'A test' } })
  const { world, start, requestsFor } = await stage(opencode, {
    run: [calling({ name: 'skill', input: { name: 'herons' } }), touch, ([result]) => result],
  })
  writeOpencodeConfig(world, { agent: { build: { model: 'mock/able', permission: { bash: { 'touch *': 'deny' } } } } })
  inHome(world, '.config/opencode/AGENTS.md', 'Mind the pelican.')
  inHome(world, '.config/opencode/skills/herons/SKILL.md', SKILL)
  world.write('AGENTS.md', 'Feed the stork.')

  const { result } = await start('run')

  const [request] = requestsFor('run')
  expect(['Mind the pelican.', 'Feed the stork.'].map((phrase) => times(wordsOf(request), phrase))).toEqual([1, 1])
  expect(result).toMatchObject({ output: expect.stringContaining('Count their legs'), model: 'mock/able' })
  expect([made(world, 'denied.txt'), request.model, request.body.reasoning_effort]).toEqual([[], 'able', undefined])
})

test("DeepSeek Harness keeps the user's model, effort, instructions and skills", async () => {
  const { world, start, requestsFor } = await stage(dsh, {
    learn: [calling({ name: 'skill', input: { name: 'herons' } }), ([result]) => result],
  })
  const chosen = { provider: 'deepseek-official', model: 'deepseek-v4-pro', reasoningEffort: 'low' }
  inHome(world, '.dsh/settings.yaml', JSON.stringify({ 'agent-default-model': chosen }))
  inHome(world, '.dsh/AGENTS.md', 'Mind the pelican.')
  inHome(world, '.dsh/skills/herons/SKILL.md', SKILL)

  const { result } = await start('learn')

  expect(times(wordsOf(requestsFor('learn')[0]), 'Mind the pelican.')).toBe(1)
  expect(result).toMatchObject({ output: expect.stringContaining('Count their legs'), model: 'deepseek-v4-pro' })
  expect(requestsFor('learn')[0].body).toMatchObject({ model: 'deepseek-v4-pro', reasoning_effort: 'low' })
})
