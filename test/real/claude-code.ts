import { existsSync, mkdirSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect } from 'vitest'
import { type BackEnd, type Call, calling, type Step, stage } from '../contract/back-end.ts'
import type { World } from '../support/world.ts'
import { installed } from './installed.ts'

export const claudeProgram = (folder = 'claude-code') => installed(`${folder}/node_modules/.bin/claude`)

export const KEY = 'dummy-anthropic-key'

/** Puts the SDK where the install command would, and returns what points Claude Code at the scripted model. */
function claudeEnvironment(world: World, folder: string) {
  const sdk = join(world.dataDir, 'claude-sdk/node_modules/@anthropic-ai/claude-agent-sdk')
  mkdirSync(dirname(sdk), { recursive: true })
  // Tests that share a runtime share its data directory.
  if (!existsSync(sdk)) symlinkSync(installed(`${folder}/node_modules/@anthropic-ai/claude-agent-sdk`), sdk)
  return { ANTHROPIC_BASE_URL: world.model.url, ANTHROPIC_API_KEY: KEY, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' }
}

const claudeIn = (folder: string) =>
  ({
    provider: 'claude-code',
    setUp: (world) => ({
      env: claudeEnvironment(world, folder),
      settings: { providers: { 'claude-code': { command: claudeProgram(folder), passEnv: ['ANTHROPIC_API_KEY'] } } },
    }),
    can: {
      continue: true,
      steer: true,
      persona: true,
      outputSchema: true,
      sandbox: true,
      usage: true,
      changedFiles: true,
    },
    model: { ask: 'claude-haiku-4-5', seen: 'claude-haiku-4-5' },
    ourTool: (name, input) => ({ name: `mcp__subagent__${name}`, input }),
    writeFile: (file_path, content) => ({ name: 'Write', input: { file_path, content } }),
    shell: (command) => ({ name: 'Bash', input: { command } }),
  }) satisfies BackEnd

export const claudeCode = claudeIn('claude-code')
/** The oldest program and SDK that we accept. */
export const oldestClaudeCode = claudeIn('claude-code-old')

/** `act` starts a child that makes the calls one by one, and gives what its model was told of each. */
export async function acting(extra?: Parameters<typeof stage>[2], backEnd: BackEnd = claudeCode) {
  let calls: Call[] = []
  let results: string[] = []
  const next: Step = (seen) => {
    results = seen
    return seen.length < calls.length ? calling(calls[seen.length]) : 'done'
  }
  const staged = await stage(backEnd, { act: [next] }, extra)
  async function act(given: Call[], options: object = {}) {
    calls = given
    const reply = await staged.start('act', options)
    expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed', output: 'done' })
    return { ...reply, results }
  }
  return { ...staged, act }
}
