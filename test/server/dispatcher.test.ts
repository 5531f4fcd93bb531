import { expect, test } from 'vitest'
import { serviceOf } from '../../src/runtime/contract/api.ts'
import { type Context, settings } from '../../src/runtime/contract/settings.ts'
import { ToolDispatcher } from '../../src/tools/dispatcher.ts'
import { listAgents } from '../../src/tools/list-agents.ts'
import { gate } from '../support/gate.ts'

/** A dispatcher on a runtime that has one unread notice, and whose replies can be held up on their way. */
function deskWithNotice({ lostMarks = 0 } = {}) {
  let notices = [{ source: 'subagent-report', notice_id: 'ntc_1', agent_id: 'sa_1', output: 'news' }]
  const delays: ReturnType<typeof gate>[] = []
  const service = serviceOf(async (method) => {
    if (method === 'markRead' && lostMarks-- <= 0) notices = []
    const reply = { rows: [], notices, unread: notices.length, more: 0, running: [] }
    if (method === 'collect') await delays.shift()?.pass()
    return reply as never
  })
  const context = () => ({ settings: settings.parse({}) }) as Context
  const dispatcher = new ToolDispatcher({ service, cancelStops: () => true, context, waitSeconds: () => 1 })
  return {
    dispatcher,
    delays,
    unread: () => notices.length,
    call: () => dispatcher.serve(listAgents).call({}, { signal: new AbortController().signal }),
  }
}

test('a notice that was marked read while a reply that holds it was on its way is not given again', async () => {
  const { dispatcher, delays, call } = deskWithNotice()
  const delay = gate()
  delays.push(delay)
  const slow = call()
  await delay.reached

  const quick = await call()
  quick.sent?.(true)
  await dispatcher.drained()
  delay.open()

  expect([quick.notices, (await slow).notices]).toEqual([['ntc_1'], undefined])
})

test('a notice on a result that never reached the host rides on a later one', async () => {
  const { dispatcher, call } = deskWithNotice()

  const lost = await call()
  expect((await call()).notices).toBeUndefined()
  lost.sent?.(false)
  await dispatcher.drained()

  expect((await call()).notices).toEqual(['ntc_1'])
})

test('a notice whose mark the runtime has lost is marked again, and not given again', async () => {
  const { dispatcher, call, unread } = deskWithNotice({ lostMarks: 1 })
  const first = await call()
  first.sent?.(true)
  await dispatcher.drained()
  expect([first.notices, unread()]).toEqual([['ntc_1'], 1])

  expect([(await call()).notices, unread()]).toEqual([undefined, 0])
})
