import { statSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import type { World } from '../support/world.ts'
import { CHECKOUT, FOUND, run, worldThatSearches } from './searching.ts'

const bin = (name: string) => join(CHECKOUT, 'node_modules/.bin', name)

const CONSUMER = `
import { connectRuntime, createRuntime, type Settlement } from 'subagent-mcp'
const runtime = await createRuntime({ dataDir: process.argv[2] })
const settlement: Settlement = await (await runtime.start({ prompt: 'Search' })).result
// @ts-expect-error The types are real, so a wrong option does not compile.
const wrong = () => runtime.start({ prompt: 1 })
await runtime.close()
const shared = await connectRuntime()
const run = await shared.workflow({ script: 'return agent(args)', args: 'Search', callId: 'search' })
// @ts-expect-error Only the runtime's own process can act as an agent.
const absent = () => shared.start({ prompt: 'Search', parent: run.id })
console.log(JSON.stringify([settlement.output, (await run.result).structured]))
await shared.close()
`

async function installAndUse(world: World, specifier: string) {
  const app = join(world.root, 'app')
  world.write(join(app, 'package.json'), '{"type": "module"}')
  world.write(join(app, 'use.ts'), CONSUMER)
  await run('npm', ['install', '--no-audit', '--no-fund', specifier, '@types/node@20'], { cwd: app })

  const host = await world.server({ entry: join(app, 'node_modules/.bin/subagent-mcp') })
  expect((await host.call('subagent', { prompt: 'Search' })).result.output).toMatch(FOUND)
  await run(bin('tsc'), ['--strict', '--module', 'nodenext', '--target', 'es2022', '--types', 'node', 'use.ts'], {
    cwd: app,
  })
  const library = [join(app, 'use.js'), join(world.root, 'own-data')]
  const outputs = await run(process.execPath, library, { cwd: world.workspace, env: world.env })
  expect(JSON.parse(outputs)).toEqual([expect.stringMatching(FOUND), expect.stringMatching(FOUND)])
}

test('the packed file is small, and its bin delegates and its library imports with types', async () => {
  const world = await worldThatSearches()
  const name = (await run('npm', ['pack', '--silent', '--pack-destination', world.root], { cwd: CHECKOUT }))
    .split('\n')
    .at(-1)
  const tarball = join(world.root, name as string)

  expect(statSync(tarball).size).toBeLessThan(1_500_000)
  await installAndUse(world, tarball)
})

test('the last commit installs from a git URL, and its bin delegates and its library imports with types', async () => {
  const commit = await run('git', ['rev-parse', 'HEAD'], { cwd: CHECKOUT })

  await installAndUse(await worldThatSearches(), `git+${pathToFileURL(CHECKOUT).href}#${commit}`)
})
