import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { calling, cue, giving, HANG, type Step, stage } from '../contract/back-end.ts'
import { spawn } from '../contract/spawn.ts'
import { killRuntime, startsOn } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import { createRepository } from '../support/repository.ts'
import { claudeCode } from './claude-code.ts'
import { codex } from './codex.ts'

const SHIP = /ship\.js.*?```js\n(.*?)```/s.exec(
  readFileSync(new URL('../../docs/guide.md', import.meta.url), 'utf8'),
)![1]

/** Hangs the first time, so that a kill meets a turn in flight. */
function afterKill(reached: ReturnType<typeof gate>, reply: Exclude<Step, Function>): Step {
  let isFirst = true
  return () => {
    if (!isFirst) return reply
    isFirst = false
    void reached.pass()
    return HANG
  }
}

test("the guide's workflow plans on our loop, implements on Codex, reviews on Claude Code and lands, through two kills", async () => {
  const [implementing, reviewing] = [gate(), gate()]
  const write = (name: string, text: string) => calling(codex.shell(`echo ${text} >> ${name}.txt`))
  // Codex's request names its task last, and so does the reviewer's, which is told apart by its API.
  const part = (implement: Step[], review: Step): Step[] =>
    implement.map((step, index) => (results, request) => {
      const chosen = request.api === 'anthropic' ? (index === 0 ? review : 'Reviewed.') : step
      return typeof chosen === 'function' ? chosen(results, request) : chosen
    })
  const { world, host, settlementOf } = await stage([spawn, codex, claudeCode], {
    plan: [giving(spawn, { tasks: [cue('discounts'), cue('taxes')] }), 'Planned.'],
    discounts: part(
      [write('discounts', 'first'), afterKill(implementing, 'Done.')],
      giving(claudeCode, { fault: cue('mend') }),
    ),
    taxes: part([write('taxes', 'first'), 'Done.'], () => giving(claudeCode, {})),
    mend: [write('discounts', 'mended'), 'Mended.'],
  })
  const { script } = world.model
  const held = afterKill(reviewing, '') as () => unknown
  world.model.script = (request) =>
    request.api === 'anthropic' && request.tools.length > 0 && held() === HANG ? HANG : script(request)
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
  const result = await ended

  expect(result).toMatchObject({ stop_reason: 'completed', workflow: { ran: 8, failed: 0 } })
  expect(result.structured).toContain(git('rev-parse', 'HEAD'))
  expect(['discounts', 'taxes'].map((name) => readFileSync(join(world.workspace, `${name}.txt`), 'utf8'))).toEqual([
    'first\nmended\n',
    'first\n',
  ])
  const { agents } = await host.call('list_agents', { scope: 'descendants' })
  expect(agents.map((row) => 'provider' in row && row.provider).sort()).toEqual([
    'claude-code',
    'claude-code',
    'codex',
    'codex',
    'spawn',
    'workflow',
  ])
  expect([startsOn(world), git('status', '--porcelain'), git('branch', '--list', 'subagent/*')]).toEqual([3, '', ''])
})
