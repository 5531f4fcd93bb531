import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { requests } from '../../src/runtime/contract/api.ts'
import { createWorld } from '../support/world.ts'
import { CHECKOUT, run } from './searching.ts'

const FOLDS = ['activity', 'history', 'session', 'views']

/** The files that the type checker rejects once `added` follows `after` in each of `files`, in a copy of the source. */
async function rejectedAfter(files: string[], after: RegExp, added: string) {
  const { workspace } = await createWorld()
  for (const name of ['src', 'package.json', 'tsconfig.json']) {
    cpSync(join(CHECKOUT, name), join(workspace, name), { recursive: true })
  }
  symlinkSync(join(CHECKOUT, 'node_modules'), join(workspace, 'node_modules'))
  for (const file of files.map((name) => join(workspace, 'src', name))) {
    writeFileSync(file, readFileSync(file, 'utf8').replace(after, `$&${added}`))
  }
  const report = await run('node_modules/.bin/tsc', ['--noEmit'], { cwd: workspace }).catch(({ stdout }) => stdout)
  return [...new Set<string>(report.match(/(?<=^src\/)[^(]+/gm))].sort()
}

test('an event type that nothing handles fails the type checker wherever a log is read', async () => {
  const added = "z.object({ type: z.literal('novel') }),"

  const rejected = await rejectedAfter(['runtime/contract/events.ts'], /const event = z\.\w+\('type', \[/, added)

  expect(rejected).toEqual(
    expect.arrayContaining([
      ...FOLDS.map((name) => `runtime/session/${name}.ts`),
      'runtime/contract/steps.ts',
      'cli/dashboard/items.ts',
    ]),
  )
})

test('a conversation entry that the model would not be shown fails the type checker', async () => {
  const added = "z.object({ type: z.literal('novel') }),"

  const rejected = await rejectedAfter(['runtime/contract/events.ts'], /const entry = z\.\w+\('type', \[/, added)

  expect(rejected).toContain('providers/in-process/conversation.ts')
})

test('an argument that its tool does not use fails the type checker', async () => {
  const tools = ['interrupt-agent', 'list-agents', 'read-agent', 'report', 'wait-agent', 'workflow']
  const files = tools.map((name) => `tools/${name}.ts`)

  expect(
    await rejectedAfter(
      files,
      /(input:|const input =|const advertised =) z\.object\(\{/,
      'novel: z.string().optional(),',
    ),
  ).toEqual(files)
})

test.for(['subagent', 'sendMessage', 'landAgent'])('so does one of %s, which scripts share', async (tool) => {
  const files = ['runtime/contract/tool-inputs.ts']
  const input = new RegExp(`const ${tool}Input = z\\.object\\(\\{`)

  expect(await rejectedAfter(files, input, 'novel: z.string().optional(),')).toEqual(files)
})

test('an argument that its call does not use fails the type checker', async () => {
  const request = /^(export const (start|send|land|workflow)Options =|  \w+:) z\.object\(\{/gm

  const rejected = await rejectedAfter(['runtime/contract/api.ts'], request, 'novel: z.string().optional(),')

  expect(rejected).toHaveLength(Object.keys(requests).length)
  for (const file of rejected) expect(file).toMatch(/^runtime\/(calls\/|jobs\/(start|workflow)-plan)/)
})
