// What a script cannot do, and how it is read.

import { expect, test } from 'vitest'
import { MAX_THREADS } from '../../src/providers/workflow/sandbox/pool.ts'
import { checkScript } from '../../src/providers/workflow/script.ts'
import { refusal } from '../rules/stage.ts'
import { open, play, settled, thrownBy } from './scripted.ts'

const MB = 2 ** 20

test('a script runs as people save it, and each line keeps its number', async () => {
  const source = [
    '\uFEFF```js',
    '#!/usr/bin/env node',
    'const é = "export const meta = 1"; export const meta = {',
    "  name: 'n', description: 'a\\nb', phases: [{ title: 'One' }, 'Two'] }",
    'log(é, `throw a\r\nb`, { throw: 1 }.throw)',
    'throw { code: meta.name }',
    '```\r\n',
  ].join('\r\n')
  expect(await checkScript(source)).toEqual({ name: 'n', description: 'a b', phases: ['One', 'Two'] })
  expect(await play(source)).toMatchObject({
    lines: [{ text: 'export const meta = 1 throw a\nb 1' }],
    diagnostic: 'The script threw at line 7: {"code":"n"}',
  })
})

test.each([
  ['let a\nlet a\n\nreturn a', 'line 2', 'already been declared'],
  ['\nconst r = /(/', 'line 2', 'regular expression'],
  ['run()\n}\n\nmore()', 'line 2', 'closes nothing'],
  ['if (a) {\nrun()\n\n', 'line 2', 'still open'],
  ['}); escaped(); (async function () {', 'line 1', 'closes nothing'],
  ['}, escaped() {', 'line 1', 'closes nothing'],
  ['} escaped(); {', 'line 1', 'closes nothing'],
  ['\nconst files: string[] = []', 'line 2', 'TypeScript'],
  ["import fs from 'node:fs'", 'line 1', 'no modules'],
  ['export const meta = {}\nexport default async () => {}', 'line 2', 'export only meta'],
  ['Here it is:\n```js\nreturn 1\n```', 'line 1', 'Markdown'],
])('%j is refused at %s: %s', async (source, ...words) => {
  await expect(checkScript(source)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', ...words))
})

test('a script may have 512 KB, counted in bytes', async () => {
  const full = `//${'é'.repeat(256 * 1024 - 1)}`
  expect(await checkScript(full)).toEqual({})
  await expect(checkScript(`${full} `)).rejects.toMatchObject(refusal('LIMIT_EXCEEDED', '512 KB'))
})

test('a script has no clock, randomness, time zone or way out', async () => {
  const clocks = ['Date.now()', 'new Date()', 'Date()', 'new (new Date(0).constructor)()', 'performance.now()']
  for (const message of await thrownBy([...clocks, 'Math.random()'])) expect(message).toMatch(/not available.*in args/)

  const { value, lines } = await play(`
    await parallel([() => require('fs'), () => import('fs'), () => process.env, () => fetch(''), () => setTimeout(),
      () => crypto, () => Intl, () => new WeakRef({}), () => new FinalizationRegistry(() => {})])
    return [new Date(2020, 0, 1), new Date(0).getHours(), agent.constructor('return typeof process')()]`)
  expect(value).toEqual(['2020-01-01T00:00:00.000Z', 0, 'undefined'])
  expect(lines.filter(({ text }) => /A workflow has no|not available in a workflow/.test(text))).toHaveLength(9)
})

test.each([
  ['class Own extends Error {}\nthrow new Own("mine")', 'error', 'at line 2: Error: mine'],
  ['await agent("x")\nthrow null', 'error', 'at line 2: null'],
  ['await agent("x")\nawait new Promise(() => {})', 'error', 'can never settle'],
  ['const again = () => [1].map(again)\nagain()', 'error', 'recursion'],
  ['Object.prototype.toJSON = () => 1\nawait agent("x")', 'error', 'changed a built-in'],
  ['return { all: [agent("x")] }', 'error', 'value.all[0]: it is a promise'],
  ['return { seen: new Set() }', 'error', 'value.seen: it is a Set'],
  ['const a = {}; a.b = [a]; return a', 'error', 'value.b[0]: it is an object that holds itself'],
  ['return [0 / 0]', 'error', 'NaN'],
  ['return "x".repeat(2000)', 'limit', 'value is over'],
  ['try { new ArrayBuffer(65 * 2 ** 20) } catch {}', 'limit', '64 MB of memory'],
  ['await new Promise(() => new ArrayBuffer(65 * 2 ** 20)).catch(() => {})', 'limit', '64 MB of memory'],
  ['for (;;) agent("x".repeat(1000))', 'limit', 'calls open at once'],
  ['for (;;) await agent(1).catch(() => {})', 'limit', 'bad calls in a row'],
  ['await parallel(Array(9).fill(() => missing))', 'limit', 'tasks threw'],
])('%j ends as %s: %s', async (source, stopReason, cause) => {
  const limits = { valueChars: 1000, openChars: MB / 8, mistakes: 5, caught: 5 }
  expect(await play(source, { limits })).toMatchObject({ stopReason, diagnostic: expect.stringContaining(cause) })
})

test.each([
  `let all; try { for (;;) all = [all, new Error()] } catch { all = null }`,
  `await parallel([() => { for (let all; ; ) all = [all, new Error()] }])`,
])('%j cannot go on once its memory is full, even with no room for the error', async (source) => {
  // Which allocation fails depends on the size.
  for (const memoryBytes of [2 * MB, 2.25 * MB, 2.5 * MB])
    expect(await play(source, { limits: { memoryBytes } })).toMatchObject({
      calls: [],
      diagnostic: expect.stringContaining('MB of memory'),
    })
})

test('the runtime searches only the start of a stack, whose names a script chooses', async () => {
  const source = `const name = 'x'.repeat(9999); ({ [name]: () => new ArrayBuffer(1e8) })[name]()`
  expect((await play(source)).diagnostic).toContain('64 MB of memory. Look')
})

test('what a script logs is bounded, and the last line says so', async () => {
  const { lines } = await play(`for (let i = 0; i < 99; i++) log('x'.repeat(9999))`, { limits: { logChars: 5000 } })
  expect(lines.map(({ text }) => text.length).slice(0, -1)).toEqual([2000, 2000])
  expect(lines.at(-1)?.text).toContain('the rest is left out')
})

test('an endless loop is ended wherever it runs, and takes no other script with it', async () => {
  const innocent = open(`return agent('x')`)
  const [call] = (await innocent.advance()).calls
  const loops = [
    'for (;;) try { for (;;) await 0 } catch {}',
    '/(a+)+b/.test("a".repeat(99))',
    // No interrupt reaches this one.
    '"a".repeat(1e6).indexOf("a".repeat(1e5) + "b")',
  ]
  for (const ended of await Promise.all(loops.map((loop) => play(loop, { limits: { cpuSeconds: 0.05 } }))))
    expect(ended).toMatchObject({ stopReason: 'limit', diagnostic: expect.stringContaining('endless loop') })

  expect((await innocent.advance({ number: 0, result: settled(call!) })).ending).toEqual({ value: 're: x' })
})

test('a script can be closed while it runs', async () => {
  const script = open(`await agent('x'); for (;;);`, undefined, { cpuSeconds: Infinity })
  const [call] = (await script.advance()).calls
  const running = script.advance({ number: 0, result: settled(call!) })
  // It is queued behind that advance.
  await checkScript('')
  await script.close()
  expect((await running).ending).toMatchObject({ diagnostic: 'The script was stopped.' })
})

test('more scripts than threads each keep their state, unhandled throws included', async () => {
  const source = `const late = Promise.reject(args); Promise.reject('left')
    const said = await agent('a'); return late.catch(async (own) => [own, said, await agent('b')])`
  const scripts = Array.from({ length: MAX_THREADS + 2 }, (_, index) => open(source, index))
  const advances = []
  for (const script of scripts) advances.push(await script.advance())
  for (const number of [0, 1])
    for (const [index, script] of scripts.entries())
      advances[index] = await script.advance({ number, result: settled(advances[index].calls[0]) })

  expect(advances).toMatchObject(
    scripts.map((_, index) => ({
      ending: { value: [index, 're: a', 're: b'] },
      lines: [{ text: expect.stringContaining('left') }],
    })),
  )
})

test('1,000 calls at once take under a tenth of the memory that a script has', async () => {
  const source = `return (await parallel(Array.from({ length: 1000 }, (_, i) => () => agent('p' + i)))).at(-1)`
  expect(await play(source, { limits: { memoryBytes: 6 * MB } })).toMatchObject({ value: 're: p999' })
})
