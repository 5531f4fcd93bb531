import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { expect, onTestFinished, type TestContext, test } from 'vitest'
import type { Settlement } from '../../src/index.ts'
import { findPrograms } from '../../src/providers/in-process/shell/programs.ts'
import { openShell } from '../../src/providers/in-process/shell/shell.ts'
import type { Fact } from '../../src/runtime/contract/events.ts'
import type { ToolCall } from '../../src/runtime/contract/provider.ts'
import { settings } from '../../src/runtime/contract/settings.ts'
import { needs } from '../support/needs.ts'
import type { Script } from '../support/scripted-model.ts'
import { SYSTEM_PATH } from '../support/system.ts'
import { createWorld, type World } from '../support/world.ts'
import { makeChild } from '../workspace/child.ts'

const PATH = SYSTEM_PATH

const places = { workspace: '/', dataDir: '/data', settingsFile: '/config.json' }
export const context = { ...places, server: 'test', env: { PATH }, settings: settings.parse({}), depth: 0, notes: [] }
const found = findPrograms({ cwd: '/', sandbox: 'workspace-write', context })
const hasSandbox = process.env.CI === 'true' || !('problem' in found)

/** Where there is no sandbox, the guarantee is that no command runs at all. CI must have one. */
export function sandboxTest(name: string, body: (context: TestContext) => Promise<void>) {
  test(name, (testContext) => {
    needs('an OS sandbox')
    return hasSandbox ? body(testContext) : expectWithheld({}, /bubblewrap|namespaces|Linux/)
  })
}

export async function expectWithheld(env: Record<string, string>, why: RegExp) {
  const world = await createWorld({ script })
  const { result, outputs } = await delegate(await world.server({ env }), ['touch ran'])
  expect(outputs).toEqual([expect.stringContaining('There is no tool named "shell"')])
  expect(result.notes).toEqual([expect.stringMatching(why)])
  expect(result.notes?.[0]).toContain(world.settingsFile)
}

/** The task is a list of steps: a command, or a tool with its input. The answer is the list of their results. */
export const script: Script = ({ task, results }) => {
  const step = JSON.parse(task)[results.length]
  if (step === undefined) return JSON.stringify(results)
  return { calls: [typeof step === 'string' ? { name: 'shell', input: { command: step } } : step] }
}

export async function delegate(host, steps: unknown[], options = {}) {
  const { result, text } = await host.call('subagent', { prompt: JSON.stringify(steps), ...options })
  expect(result, text).toMatchObject({ stop_reason: 'completed' })
  return { result: result as Settlement, outputs: JSON.parse(result.output) as string[] }
}

export function git(cwd: string, ...args: string[]) {
  const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@localhost']
  return execFileSync('git', [...identity, ...args], { cwd, env: { PATH }, encoding: 'utf8', stdio: 'pipe' })
}

export function commitFiles(world: World, files: Record<string, string>) {
  for (const [path, content] of Object.entries(files)) world.write(path, content)
  git(world.workspace, 'init')
  git(world.workspace, 'add', '.')
  git(world.workspace, 'commit', '-m', 'Start')
}

/** A child's shell and file tools, with no runtime around them. */
export function makeShell(options: Parameters<typeof makeChild>[0] = {}) {
  const child = makeChild(options)
  child.scope.context.env.PATH = PATH
  const another = (cwd = '.') => {
    const facts: Fact[] = []
    const record = (fact) => void facts.push(fact)
    const shell = openShell({ ...child.scope, cwd: child.at(cwd), depth: 1, hasWorktree: false, record })
    onTestFinished(() => shell.close())
    return {
      shell,
      facts,
      run: (command, { signal = new AbortController().signal, progress, ...input } = {} as Record<string, unknown>) =>
        shell.tools()[0].call({ command, ...input }, { signal, progress } as ToolCall),
      changed: () => facts.flatMap((fact) => (fact.type === 'changed' ? fact.files : [])).sort(),
      denied: () => facts.flatMap((fact) => (fact.type === 'denied' ? [fact.what] : [])),
    }
  }
  return { ...child, ...another(), another }
}

/** Shell code that says that it has got this far, and waits for the test to create `go-<name>`. */
export function pause(name: string) {
  return `touch at-${name}; until [ -e go-${name} ]; do sleep 0.01; done`
}

/** A web server on loopback that counts its visits. */
export async function startSite(text: string) {
  const server = createServer((_, response) => {
    site.visits++
    response.end(text)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const site = { host: `127.0.0.1:${(server.address() as AddressInfo).port}`, visits: 0 }
  return site
}

/** The command lines, on the whole machine, that have `word` in them. */
export function processesWith(word: string) {
  // A slim container has no `ps`.
  const list = `ps -Aww -o args= || for each in /proc/[0-9]*; do tr '\\0\\n' '  ' < $each/cmdline; echo; done`
  const all = execFileSync('sh', ['-c', list], { encoding: 'utf8', stdio: 'pipe', maxBuffer: Infinity })
  return all.split('\n').filter((line) => line.includes(word))
}
