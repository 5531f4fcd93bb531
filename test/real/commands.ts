import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { expect } from 'vitest'
import { type BackEnd, calling, type Step, stage } from '../contract/back-end.ts'
import { spawn } from '../contract/spawn.ts'
import type { World } from '../support/world.ts'

export const ownLoop: BackEnd = { ...spawn, shell: (command) => ({ name: 'shell', input: { command } }) }

export const IDENTITY = '[user]\nname = Ada\nemail = ada@example.test\n'

/** Runs a script as the user, in the workspace. */
export function asUser({ workspace, env }: World, script: string): string {
  return execFileSync('bash', ['-ec', script], { cwd: workspace, env, encoding: 'utf8', stdio: 'pipe' })
}

/** `run` starts a child that runs the commands one by one, and gives what its model was told of each. */
export async function commanding(backEnd: BackEnd, extra?: Parameters<typeof stage>[2]) {
  let commands: string[] = []
  let results: string[] = []
  const next: Step = (seen) => {
    results = seen
    return seen.length < commands.length ? calling(backEnd.shell!(commands[seen.length])) : 'done'
  }
  const staged = await stage(backEnd, { act: [next] }, extra)
  staged.world.write(join(staged.world.home, '.gitconfig'), IDENTITY)
  async function run(given: string[], options: object = {}) {
    commands = given
    const reply = await staged.start('act', options)
    expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed' })
    return { ...reply, results }
  }
  return { ...staged, run }
}
