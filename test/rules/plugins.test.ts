import { execFile } from 'node:child_process'
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { stopRuntime } from '../../src/daemon/control.ts'
import { copyFolder } from '../support/copy-folder.ts'
import { createWorld } from '../support/world.ts'
import { calling, refusal, stage } from './stage.ts'

const inProject = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url))
const node = (args: string[], options = {}) => promisify(execFile)(process.execPath, args, options)

/** The source of a plugin that registers one provider, after running `first`. */
const plugin = (name: string, first = '') => `export default (runtime) => {
  const driver = { name: import.meta.url, open: () => ({ run: async () => ({ stopReason: 'completed' }) }) }
  runtime.registerProvider({ name: '${name}', description: '', driver, capabilities: {}, prepare: () => ({}) })
  ${first}
}`

test.each([
  ['writing-a-provider.md', 'counter.mjs'],
  ['library.md', 'review.mjs'],
])('%s shows examples/%s as it is', (page, example) => {
  const source = readFileSync(inProject(`examples/${example}`), 'utf8')
  expect(readFileSync(inProject(`docs/${page}`), 'utf8')).toContain(`\`\`\`js\n${source}\`\`\``)
})

test('the example provider runs in the built server, across a restart, for the connections that name it alone', async () => {
  const world = await createWorld({ settings: { plugins: [inProject('examples/counter.mjs')] } })
  const first = await world.server()
  const { agent_id, result } = await first.call('subagent', {
    prompt: 'one two',
    provider: 'counter',
    output_schema: {},
  })
  expect(result).toMatchObject({ output: '2 words, 2 in all', structured: { words: 2, total: 2 } })
  await first.close()
  await stopRuntime(world.dataDir)

  const [named, unnamed] = await Promise.all([
    world.server({ env: { COUNTER_OFF: '1' } }),
    world.server({ env: { SUBAGENT_CONFIG: world.write('other.json', '{}') } }),
  ])

  const again = await named.call('send_message', { agent_id, message: 'three', wait: true })
  expect(again.result.output).toBe('1 words, 3 in all')
  expect((await named.call('subagent', { prompt: 'x', provider: 'counter' })).text).toMatch(/^BAD_CONFIG: The counter/)
  expect((await unnamed.call('subagent', { prompt: 'x', provider: 'counter' })).text).toMatch(/^NO_PROVIDER/)
  expect((await unnamed.call('send_message', { agent_id, message: 'x' })).text).toMatch(/^NOT_RESUMABLE.*"plugins"/)
  expect((await unnamed.call('report', { output: 'x' })).text).toMatch(/^UNAUTHORIZED.*you are the root/)
})

test("the library example runs on the built package beside the user's runtime, and lets its process end", async () => {
  const world = await createWorld({
    script: ({ input, messages }) =>
      messages.length > 1 ? calling('structured_output', { faults: [input.split(' ').at(-1)] }) : 'read',
  })
  await world.runtime()

  const { stdout } = await node([inProject('examples/review.mjs')], { cwd: world.workspace, env: world.env })

  expect(stdout).toBe('completed {"faults":["races."]}\ncompleted {"faults":["leaks."]}\n')
})

test('the type declarations hold a strict consumer that imports the package by name', async () => {
  const world = await createWorld()
  const installed = join(world.workspace, 'node_modules/subagent-mcp')
  const tsc = (...args: string[]) =>
    node([inProject('node_modules/typescript/bin/tsc'), ...args]).catch(({ stdout }) => ({ stdout }))
  await tsc('-p', inProject('tsconfig.build.json'), '--outDir', join(installed, 'dist/types'))
  cpSync(inProject('package.json'), join(installed, 'package.json'))
  copyFolder(inProject('examples'), world.workspace)
  mkdirSync(join(world.workspace, 'node_modules/@types'))
  for (const name of ['zod', '@types/node']) symlinkSync(inProject(`node_modules/${name}`), join(installed, '..', name))
  world.write(
    'wrong.mts',
    "import { createRuntime } from 'subagent-mcp'\n;(await createRuntime()).start({ prompt: 1 })\n",
  )
  const compilerOptions = {
    strict: true,
    module: 'nodenext',
    target: 'es2022',
    types: ['node'],
    checkJs: true,
    noEmit: true,
  }

  const { stdout } = await tsc('-p', world.write('tsconfig.json', JSON.stringify({ compilerOptions })))

  expect(stdout.trim().split('\n')).toEqual([
    expect.stringMatching(/wrong\.mts.*'number' is not assignable to type 'string'/),
  ])
})

test('a plugin that fails is named, leaves nothing registered, and loads once it is mended', async () => {
  const s = await stage()
  const heard = join(s.world.root, 'heard')
  const listens = `runtime.on('subagent/end', () => process.getBuiltinModule('fs').appendFileSync(${JSON.stringify(heard)}, 'x'))`
  const path = s.world.write('plugin.mjs', plugin('mine', `${listens}; throw new Error('typo')`))
  s.setSettings({ plugins: [path] })

  await expect(s.begin('x')).rejects.toMatchObject(refusal('BAD_CONFIG', path, 'typo'))
  s.world.write('plugin.mjs', plugin('mine', listens))

  expect((await (await s.runtime.start({ prompt: 'x', provider: 'mine' })).result).stop_reason).toBe('completed')
  expect(readFileSync(heard, 'utf8')).toBe('x')
})

test('a plugin hears every workspace that names it, and two plugins cannot share a provider name', async () => {
  const world = await createWorld()
  const heard = world.write('heard', '')
  const listens = `runtime.on('subagent/end', (end) => process.getBuiltinModule('fs').appendFileSync(${JSON.stringify(heard)}, end.workspace))`
  const [a, b] = [world.write('a.mjs', plugin('same', listens)), world.write('b.mjs', plugin('same'))]
  world.setSettings({ plugins: [a] })
  await world.runtime({ workspace: world.home })
  const host = await world.server()
  const start = () => host.call('subagent', { prompt: 'x', provider: 'same' })

  await start()
  expect(readFileSync(heard, 'utf8')).toBe(world.workspace)

  world.setSettings({ plugins: [b] })
  expect((await start()).isError).toBe(false)
  world.setSettings({ plugins: [a, b] })
  expect((await start()).text).toMatch(/^DUPLICATE_PROVIDER: .*"same"/)
})
