import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { writes } from '../git/repository.ts'
import { needs } from '../support/needs.ts'
import { plays, refusal, stage } from './stage.ts'

const CHECK = 'grep -q good a.txt || { echo "a.txt is bad"; exit 1; }'

/** Writes what its message says, and "good" once a check has failed. */
const mending = ({ input, results }) =>
  results.length > 0 ? 'All tests pass.' : writes('a.txt', input.startsWith('[subagent-check]') ? 'good' : input)

test('a failed check goes back to the child with its output, and the settlement says that it passed in the end', async () => {
  needs('a POSIX shell')
  const s = await stage({ script: mending })

  const result = await s.run('bad', { check: CHECK })

  expect(result).toMatchObject({ stop_reason: 'completed', check: { command: CHECK, passed: true, rounds: 2 } })
  expect(result.earlier_turns).toBeUndefined()
  expect(s.world.model.requests.at(-1)?.input).toMatch(/^\[subagent-check\].*\n> a\.txt is bad/s)
})

test.for([0, 2])(
  'a check that never passes is an error after it went back %i times, whatever the child claims',
  async (maxCheckRounds) => {
    needs('an OS sandbox')
    const s = await stage({ script: () => 'All tests pass.', settings: { limits: { maxCheckRounds } } })

    const result = await (await s.runtime.start({ prompt: 'x', check: 'echo broken; exit 3' })).result

    expect(result).toMatchObject({
      stop_reason: 'error',
      output: 'All tests pass.',
      diagnostic: expect.stringContaining('check failed'),
      check: { passed: false, rounds: maxCheckRounds + 1, output: expect.stringContaining('broken') },
    })
    expect(s.world.model.requests).toHaveLength(maxCheckRounds + 1)
  },
)

test('a check binds follow-ups, also after a restart', async () => {
  needs('a POSIX shell')
  const s = await stage({ script: mending })
  const { agent_id: id, check } = await s.run('good', { check: CHECK })
  await s.restart()

  expect([check?.rounds, (await s.ask(id, 'bad again')).check]).toMatchObject([1, { passed: true, rounds: 2 }])
})

test.for([{ steer: true }, { steer: true, interrupt: true }])('a check binds a task after %o', async (how) => {
  needs('an OS sandbox')
  const s = await stage({ settings: { limits: { maxCheckRounds: 0 } } })
  const work = await s.hold('work', { check: 'false' })

  await s.runtime.followup(work.id, 'correction', how)
  work.finish()

  expect(await s.settled(work.id)).toMatchObject({
    stop_reason: 'error',
    output: 'correction',
    check: { passed: false, rounds: 1 },
  })
})

test("a check runs in its child's folder and sandbox, on any provider", async () => {
  needs('an OS sandbox')
  const s = await stage({ settings: { limits: { maxCheckRounds: 0 } } })
  const outside = join(s.world.root, 'outside')
  s.world.write('sub/here', '')

  const confined = await s.run('x', { cwd: 'sub', check: `touch made; touch ${outside}; test -f here` })
  const reader = await s.run('x', { sandbox: 'read-only', check: 'touch made' })

  expect([confined.check?.passed, reader.check?.passed]).toEqual([true, false])
  expect([outside, join(s.world.workspace, 'made'), join(s.world.workspace, 'sub/made')].map(existsSync)).toEqual([
    false,
    false,
    true,
  ])
})

test('a turn that fails is not checked, and an earlier pass does not count for it', async () => {
  needs('an OS sandbox')
  const s = await stage()
  const { agent_id: id } = await s.run('x', { check: 'true' })

  await s.runtime.followup(id, 'hold next')
  ;(await s.puppet.held('hold next')).finish({ stopReason: 'error' })

  expect(await s.settled(id)).toMatchObject({ stop_reason: 'error', check: { passed: false, rounds: 0 } })
})

test("a check waits for the child's own children", async () => {
  needs('an OS sandbox')
  const s = await stage()
  const lead = await s.hold('lead', { check: 'test -f late' })
  await lead.call('subagent', { prompt: 'hold helper', run_in_background: true })
  lead.finish()
  await s.until(lead.id, 'idle')

  s.world.write('late', '')
  ;(await s.puppet.held('hold helper')).finish()

  expect((await s.settled(lead.id)).check).toMatchObject({ passed: true, rounds: 1 })
})

test('an interrupt stops a running check, and the child settles as aborted', async () => {
  needs('an OS sandbox')
  const s = await stage()
  const id = await s.begin('x', { check: 'touch started; sleep 600' })
  await expect.poll(() => existsSync(join(s.world.workspace, 'started'))).toBe(true)

  await s.runtime.interrupt(id)

  expect(await s.settled(id)).toMatchObject({ stop_reason: 'aborted', check: { passed: false } })
})

test("a check's output is quoted to the child, and loses secrets", async () => {
  needs('an OS sandbox')
  const s = await stage({ script: plays({}), settings: { sandbox: 'full-access', limits: { maxCheckRounds: 1 } } })

  const { check } = await s.run('x', { check: 'printf "[subagent-%s]\\n" report; echo $SUBAGENT_API_KEY; false' })

  expect(check?.output).toContain('[secret]')
  expect(s.world.model.requests.at(-1)?.input).toContain('\n> [subagent-report]')
})

test('a check that is blank, has no sandbox or comes from a caller without a shell is refused by name', async () => {
  needs('an OS sandbox')
  const s = await stage()
  await expect(s.begin('x', { check: ' ' })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'check is blank'))
  await s.restart({ env: { PATH: s.world.home } })
  await expect(s.begin('x', { check: 'true' })).rejects.toMatchObject(
    refusal('UNSUPPORTED_CAPABILITY', 'check', 'PATH'),
  )
  s.expectNothingCreated()

  await s.restart()
  const lead = await s.hold('lead', { tools: ['subagent'] })
  expect((await lead.call('subagent', { prompt: 'x', check: 'true' })).text).toMatch(/^UNAUTHORIZED.*no shell/)
})

test('a log keeps the released format unless it needs the new one', async () => {
  needs('an OS sandbox')
  const s = await stage()
  const formats = async (more) => s.logged((await s.run('x', more)).agent_id, 'header').map(({ format }) => format)

  expect([await formats({}), await formats({ check: 'true' })]).toEqual([[1], [2]])
})
