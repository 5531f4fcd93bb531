import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { calling, cue, giving, HANG, type Step, stage } from '../contract/back-end.ts'
import { spawn } from '../contract/spawn.ts'
import { killRuntime, startsOn } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import { createRepository } from '../support/repository.ts'
import type { Reply } from '../support/scripted-model.ts'
import { claudeCode } from './claude-code.ts'
import { codex } from './codex.ts'

const SHIP = /ship\.js.*?```js\n(.*?)```/s.exec(
  readFileSync(new URL('../../docs/guide.md', import.meta.url), 'utf8'),
)![1]

/** Hangs the first time, so that a kill meets a turn in flight. */
function afterKill(inFlight: ReturnType<typeof gate>, reply: Reply): () => Reply {
  let asked = 0
  return () => {
    void inFlight.pass()
    return asked++ === 0 ? HANG : reply
  }
}

test("the guide's workflow plans on our loop, implements on Codex, reviews on Claude Code and lands, through two kills", async () => {
  const [implementing, reviewing, killsOver] = [gate(), gate(), gate()]
  const write = (name: string, text: string) => calling(codex.shell(`echo ${text} >> ${name}.txt`))
  const finish = afterKill(implementing, 'Done.')
  const findFault = afterKill(reviewing, giving(claudeCode, { fault: cue('mend') }))
  // A task's cue is in its review too, which comes by another API.
  const task = (name: string, done: () => Reply, review: () => Reply): Step[] => [
    async (_, { api }) => {
      // A kill in the middle of its tool call would leave this model, which never tries again, with no result.
      if (name === 'taxes') await killsOver.pass()
      return api === 'anthropic' ? review() : write(name, 'first')
    },
    (_, { api }) => (api === 'anthropic' ? 'Reviewed.' : done()),
  ]
  const { world, host, settlementOf } = await stage([spawn, codex, claudeCode], {
    plan: [giving(spawn, { tasks: [cue('discounts'), cue('taxes')] }), 'Planned.'],
    discounts: task('discounts', finish, findFault),
    taxes: task(
      'taxes',
      () => 'Done.',
      () => giving(claudeCode, {}),
    ),
    mend: [write('discounts', 'mended'), 'Mended.'],
  })
  const git = createRepository(world, { '.claude/workflows/ship.js': SHIP })

  const args = { goal: cue('plan'), check: 'ls *.txt' }
  const { agent_id: id, text } = await host.call('workflow', { name: 'ship', args, run_in_background: true })
  expect(id, text).toBeDefined()
  const ended = settlementOf(id)
  for (const { reached } of [implementing, reviewing]) {
    await Promise.race([reached, ended])
    await killRuntime(world)
    await expect.poll(() => host.call('list_agents').then(({ isError }) => isError)).toBe(false)
  }
  killsOver.open()
  const result = await ended

  expect(result, JSON.stringify(result)).toMatchObject({ stop_reason: 'completed', workflow: { ran: 8, failed: 0 } })
  expect(result.structured).toContain(git('rev-parse', 'HEAD'))
  expect(['discounts', 'taxes'].map((name) => readFileSync(join(world.workspace, `${name}.txt`), 'utf8'))).toEqual([
    'first\nmended\n',
    'first\n',
  ])
  const { agents } = await host.call('list_agents', { scope: 'descendants' })
  expect(agents.map((row) => ('provider' in row ? row.provider : '')).sort()).toEqual([
    'claude-code',
    'claude-code',
    'codex',
    'codex',
    'spawn',
    'workflow',
  ])
  expect([startsOn(world), git('status', '--porcelain'), git('branch', '--list', 'subagent/*')]).toEqual([3, '', ''])
})
