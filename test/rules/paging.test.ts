import fs from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { renderEvents, renderUnrun, type Unrun } from '../../src/runtime/session/views.ts'
import { head } from '../../src/runtime/util/text.ts'
import { countReads } from '../support/reads.ts'
import { rootOf } from '../support/root.ts'
import { refusal, stage } from './stage.ts'

/** An agent that is held in a turn, with a log of about 2 MB and a message that waits through all of it. */
async function longLog() {
  const s = await stage()
  const child = await s.hold('long')
  await s.runtime.followup(child.id, 'hold next')
  const add = (count: number) => {
    for (let step = 0; step < count; step++)
      child.turn.record({ type: 'tool-result', id: 'c', name: 'shell', text: `${step} é😀\r\n`.repeat(1500) })
  }
  add(110)
  const service = rootOf(s.world)
  const read = (offset = 0, limit?: number, view: 'transcript' | 'answer' = 'transcript') =>
    service.read({ agentId: child.id, view, offset, limit })
  const whole = () => {
    const unrun: Unrun = new Map()
    return (renderEvents(s.world.events(child.id), unrun) + renderUnrun(unrun)).slice(1)
  }
  const settle = async () => {
    child.finish()
    ;(await s.puppet.held('hold next')).finish('the end')
    await s.settled(child.id)
  }
  return { ...s, ...child, service, add, read, whole, settle, path: s.world.logOf(child.id) }
}

test('any page is that stretch of the whole transcript, while the log grows and after it has settled', async () => {
  const { read, whole, add, settle } = await longLog()
  for (const change of [async () => {}, async () => add(5), settle]) {
    await change()
    const text = whole()
    expect((await read()).text === text).toBe(true)
    const offsets = fc.oneof(
      fc.nat(text.length),
      fc.nat(60).map((back) => text.length - back),
      fc.nat(2),
    )
    const isRight = async (offset: number, limit: number) => {
      const page = await read(offset, limit)
      return page.text === head(text.slice(offset), limit) && page.length === text.length
    }
    await fc.assert(fc.asyncProperty(offsets, fc.integer({ min: 1, max: 60_000 }), isRight), { numRuns: 8 })
    await expect(read(text.length + 1)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'past the end'))
  }
})

test('a stored log is read once, in small parts, and a page then reads only its own stretch', async () => {
  const { read, settle, path } = await longLog()
  await settle()
  const { size } = fs.statSync(path)
  const reads = countReads()
  await Promise.all([read(0, 1000), read(0, 1000, 'answer')])
  expect(reads.total()).toBeGreaterThanOrEqual(size)
  expect(reads.total()).toBeLessThan(size * 1.5)
  expect(reads.largest()).toBeLessThanOrEqual(65_536)
  reads.reset()
  expect((await read(700_000, 24_000)).text.length).toBeGreaterThan(23_000)
  expect((await read(0, 24_000, 'answer')).text).toContain('the end')
  expect(reads.total()).toBeLessThan(150_000)
})

test('other calls are answered during the first read of a long log', async () => {
  const { read, service } = await longLog()
  const first = [read(0, 10).then(() => 'page'), service.collect({}).then(() => 'other')]
  expect(await Promise.race(first)).toBe('other')
  await Promise.all(first)
})

test('a log that is written anew after a read is read again, and a damaged one is refused', async () => {
  const { read, settle, whole, path } = await longLog()
  await settle()
  await read(0, 10)
  const log = fs.readFileSync(path, 'utf8')
  fs.writeFileSync(path, log.replace('hold long', 'a longer prompt'))
  expect((await read(0, 100)).text).toBe(whole().slice(0, 100))
  fs.writeFileSync(path, log.replace('"seq":50,', '"seq":5,'))
  await expect(read(0, 10)).rejects.toMatchObject(refusal('NOT_RESUMABLE', 'damaged at line 51'))
  fs.writeFileSync(path, log.trimEnd())
  const { length } = await read(0, 10)
  fs.appendFileSync(path, '\n{"type":"cut-')
  expect((await read(0, 10)).length).toBe(length)
})

test('a log that was edited in place and has grown since is read again', async () => {
  const { read, settle, whole, path, id, runtime, puppet } = await longLog()
  await settle()
  await read(0, 10)
  fs.writeFileSync(path, fs.readFileSync(path, 'utf8').replace('é😀', 'secret'))
  await runtime.followup(id, 'hold again')
  await puppet.held('hold again')
  expect((await read()).length).toBe(whole().length)
})

test('the status reads only the ends of a long log, live or stored', async () => {
  const { service, id, settle } = await longLog()
  const reads = countReads()
  const status = async () => (await service.read({ agentId: id, view: 'status', offset: 0 })).text
  expect(await status()).toMatch(/is running.*1 message\(s\) queued.*> shell: 109 é/s)
  expect(reads.total()).toBeLessThan(400_000)
  await settle()
  reads.reset()
  expect(await status()).toMatch(/settled as completed.*This run: \d+ s, cost unknown.*> the end/s)
  expect(reads.total()).toBeLessThan(400_000)
})
