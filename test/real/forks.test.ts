import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { killRuntime } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import type { ModelRequest, Reply } from '../support/scripted-model.ts'
import { claudeCode } from './claude-code.ts'
import { codex } from './codex.ts'
import { HOSTS, setUp, toolResults } from './hosts.ts'

const SCRIPT = `await agent('TASK-first')
return parallel(['spawn', 'codex', 'claude-code'].map((provider) => () => agent('TASK-' + provider, { provider, fork_from: 'parent' })))`

test.for(['claude-code', 'codex'] as const)(
  "a workflow's steps fork %s onto our loop, Codex and Claude Code, after the runtime was killed",
  async (name) => {
    const first = gate()
    const seen = new Map<string, string>()
    async function script(request: ModelRequest): Promise<Reply> {
      const users = request.messages.flatMap(({ role, text }) => (role === 'user' ? text : []))
      const task = /TASK-([\w-]+)/.exec(users.join('\n'))?.[1]
      if (task === 'first') await first.pass()
      if (task) seen.set(task, JSON.stringify(request.body))
      if (task) return `did ${task}`
      const results = toolResults(request)
      return results.join('\n') || { text: 'It is WALRUS.', calls: [HOSTS[name].call('workflow', { script: SCRIPT })] }
    }
    const { world, start } = await setUp(name, [], { host: script, child: script })
    world.model.script = script
    const [onClaude, onCodex] = [claudeCode.setUp(world), name === 'codex' ? undefined : codex.setUp(world)]
    const env = { ...onClaude.env, ...onCodex?.env }
    const forClaude = { ANTHROPIC_BASE_URL: env.ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY: env.ANTHROPIC_API_KEY }
    world.setSettings({
      ...JSON.parse(readFileSync(world.settingsFile, 'utf8')),
      providers: {
        'claude-code': { ...onClaude.settings.providers['claude-code'], env: forClaude },
        codex: { command: HOSTS.codex.command()[0], env: { SCRIPTED_KEY: 'dummy-codex-key' } },
      },
    })

    const { host, ended, output } = start(HOSTS[name].command(), env)
    host.stdin.end()
    await first.reached
    await killRuntime(world)
    first.open()
    await ended

    expect(output()).toMatch(/did spawn[^]*did codex[^]*did claude-code/)
    for (const provider of ['spawn', 'codex', 'claude-code'])
      expect(seen.get(provider)).toMatch(/WALRUS.*You are a fork/)
    expect(seen.get('first')).not.toContain('WALRUS')
  },
)
