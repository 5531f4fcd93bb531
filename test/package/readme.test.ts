import { existsSync, readFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import type { World } from '../support/world.ts'
import { CHECKOUT, FOUND, run, worldThatSearches } from './searching.ts'

const README = readFileSync(join(CHECKOUT, 'README.md'), 'utf8')
const URL_IN_README = 'REPOSITORY_URL'
const REPOSITORY = pathToFileURL(CHECKOUT).href

const INSTALLS = /\b(npm (ci|i|install|link|pack)|npx|git clone)\b/
const COMMANDS = [...README.matchAll(/^```sh\n([^]*?)^```/gm)]
  .flatMap(([, block]) => block.split('\n'))
  .filter((line) => INSTALLS.test(line))
const IN_A_CLONE = COMMANDS.filter((command) => !command.includes(URL_IN_README))
const FROM_THE_URL = COMMANDS.filter((command) => command.includes(URL_IN_README))

/** Node 20 and 22 come with the first, and Node 24 with the second. */
const NPM_VERSIONS = ['10', '11']

/** A shell with this npm, and with the world's home and an empty global prefix. The way to the registry stays. */
async function shellOf(world: World, npmVersion: string) {
  const [prefix, npm] = [join(world.root, 'prefix'), join(world.root, 'npm')]
  await run('npm', ['install', '--prefix', npm, '--no-audit', '--no-fund', `npm@${npmVersion}`], { cwd: world.root })
  const kept = ['userconfig', 'globalconfig', 'registry', 'cache'].map(async (name) => [
    `npm_config_${name}`,
    await run('npm', ['config', 'get', name], { cwd: world.root }),
  ])
  // `npm run` puts this checkout's tools on the PATH, where a build that lacks its own would find them.
  const path = process.env.PATH?.split(delimiter).filter((folder) => !folder.includes('node_modules')) ?? []
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|SUBAGENT_|NODE_PATH)/i.test(name))),
    ...Object.fromEntries(await Promise.all(kept)),
    HOME: world.home,
    PATH: [join(prefix, 'bin'), join(npm, 'node_modules/.bin'), ...path].join(delimiter),
    npm_config_prefix: prefix,
  }
  return (command: string, cwd = world.home) =>
    run('sh', ['-c', command.replaceAll(URL_IN_README, REPOSITORY)], { cwd, env })
}

async function expectInstalledServerToWork(world: World) {
  const host = await world.server({ entry: join(world.root, 'prefix/bin/subagent-mcp') })
  expect((await host.call('subagent', { prompt: 'Search' })).result.output).toMatch(FOUND)
}

test("the README's prose holds no install command, which these tests would miss", () => {
  const spans = [...README.replace(/^```[^]*?^```/gm, '').matchAll(/`([^`]+)`/g)].map(([, span]) => span)

  const withOperand = spans.filter((span) => INSTALLS.test(span) && /^\S+ \S+ (-\S+ )*[^-]/.test(span))

  expect(withOperand).toEqual([])
})

test.each(NPM_VERSIONS)("the README's commands for a clone install a working server, with npm %s", async (version) => {
  const world = await worldThatSearches()
  const shell = await shellOf(world, version)
  await shell(`git clone ${URL_IN_README} clone`)

  for (const command of IN_A_CLONE) await shell(command, join(world.home, 'clone'))

  expect(await shell('subagent-mcp --help')).toContain('doctor')
  await expectInstalledServerToWork(world)
})

test.each(NPM_VERSIONS)(
  "a global install from a git URL names its fix, and the README's command then works, with npm %s",
  async (version) => {
    const world = await worldThatSearches()
    const shell = await shellOf(world, version)
    await expect(shell(`npm install -g git+${URL_IN_README}`)).rejects.toThrow('Give that URL to "npm pack"')

    for (const command of FROM_THE_URL) await shell(command)

    expect(await shell('subagent-mcp --help')).toContain('doctor')
    await expectInstalledServerToWork(world)
  },
)

test("with a mistyped URL, the README's command says why it fails and installs nothing", async () => {
  const world = await worldThatSearches()
  const shell = await shellOf(world, '11')
  world.write('package.json', '{"name": "unrelated", "version": "1.0.0"}')

  for (const command of FROM_THE_URL) {
    await expect(shell(command.replace(URL_IN_README, `${URL_IN_README}-typo`), world.workspace)).rejects.toThrow(
      'does not appear to be a git repository',
    )
  }

  expect(existsSync(join(world.root, 'prefix/lib/node_modules/unrelated'))).toBe(false)
})
