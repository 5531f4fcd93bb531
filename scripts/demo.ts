import { execFileSync } from 'node:child_process'
import { existsSync, mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { contextSource } from '../src/config/context.ts'
import { exitOf, runtimeStatus, stopRuntime } from '../src/daemon/control.ts'
import { sandboxes } from '../src/providers/sandboxes.ts'
import { messageOf } from '../src/runtime/contract/errors.ts'
import { isSettlement } from '../src/runtime/contract/notice.ts'
import { runJob } from '../test/scenario/host.ts'
import { createShop, SHOP_JOB } from '../test/scenario/job.ts'
import { jobScript, LOOP_HANDS } from '../test/scenario/model.ts'
import { type McpHost, type Reply, SERVER, startServer } from '../test/support/mcp-host.ts'
import { startScriptedModel } from '../test/support/scripted-model.ts'
import { demoScript, FOLLOW_UP, PACKAGE_TASK, TOOLS_TASK } from './demo-model.ts'

const workspace = fileURLToPath(new URL('..', import.meta.url))
const dataDir = resolve(workspace, process.env.SUBAGENT_DATA_DIR?.trim() || 'data')

/** A child's text must not drive the terminal. */
const printable = (text: string): string => text.replace(/[^\P{Cc}\n\t]/gu, ' ')
const say = (text: string): void => console.log(printable(text))

async function show(host: McpHost, name: string, args: object): Promise<Reply> {
  const reply = await host.call(name, args)
  say(`\n→ ${name} ${JSON.stringify(args)}\n${reply.text.replace(/^(?=.)/gm, '    ')}`)
  return reply
}

async function call(host: McpHost, name: string, args: object): Promise<Reply> {
  const reply = await show(host, name, args)
  if (reply.isError) throw new Error(`${name} was refused, for the reason above.`)
  const failed = reply.notices.filter(isSettlement).find(({ stop_reason }) => stop_reason !== 'completed')
  if (failed) throw new Error(`${failed.agent_id} ended as "${failed.stop_reason}", for the reason above.`)
  return reply
}

/** A report ends a wait early, and each wait must end within this client's timeout of 60 s. */
async function waitFor(host: McpHost, ids: string[]): Promise<void> {
  while (ids.length > 0) ids = (await call(host, 'wait_agent', { agent_ids: ids, timeout_seconds: 45 })).running
}

/** One life of the server and of its runtime. */
async function withServer<Result>(
  env: Record<string, string>,
  use: (host: McpHost) => Promise<Result>,
): Promise<Result> {
  const host = await startServer({ env, cwd: env.SUBAGENT_WORKSPACE })
  say(`\nStarted the server as process ${host.pid}.`)
  try {
    return await use(host)
  } finally {
    await host.close()
    const runtime = await stopRuntime(env.SUBAGENT_DATA_DIR)
    if (runtime) await exitOf(runtime.pid)
    say('\nStopped the server and its runtime.')
  }
}

async function delegateAndContinue(env: Record<string, string>): Promise<void> {
  say('\n== 1. Delegate two tasks at once. One child reports early; the other has a child of its own.')
  const agent_id = await withServer(env, async (host) => {
    const delegate = (description: string, prompt: string): Promise<Reply> =>
      call(host, 'subagent', { description, prompt, sandbox: 'read-only', run_in_background: true })
    const first = await delegate('package', PACKAGE_TASK)
    const second = await delegate('tools', TOOLS_TASK)
    await waitFor(host, [first.agent_id, second.agent_id])
    // The cursor skips to the second child and its own, past the agents of earlier runs.
    await call(host, 'list_agents', { scope: 'descendants', cursor: first.agent_id })
    return first.agent_id
  })

  say('\n== 2. Continue the first child after a restart. Only its log on disk remembers it.')
  await withServer(env, async (host) => {
    await call(host, 'send_message', { agent_id, message: FOLLOW_UP })
    await waitFor(host, [agent_id])
  })
}

/** It changes files, so it gets a repository and a data directory of its own. */
async function fixInParallel(given: Record<string, string>): Promise<void> {
  say('\n== 3. Make three fixes at once in a small repository, check and review them, and land them.')
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'sa-demo-')))
  const shop = join(root, 'shop')
  const PATH = [dirname(process.execPath), given.PATH ?? '/usr/bin:/bin'].join(delimiter)
  const env = { ...given, PATH, SUBAGENT_WORKSPACE: shop, SUBAGENT_DATA_DIR: join(root, 'data') }
  try {
    createShop(shop, env)
    const context = await contextSource({ env, cwd: shop })()
    const { sandbox } = context.settings
    const why =
      sandbox === 'read-only' ? 'the sandbox is read-only.' : sandboxes.whyNoCommands({ cwd: shop, sandbox, context })
    if (why !== undefined) return say(`Skipped, because ${why}`)
    const { landings } = await withServer(env, (host) => runJob((name, args) => show(host, name, args), SHOP_JOB))
    const failed = [landings.first, landings.second, landings.third].find(({ landed }) => !landed)
    if (failed) throw new Error(`${failed.agent_id} did not land, for the reason above.`)
    const output = (command: string, ...args: string[]) =>
      execFileSync(command, args, { cwd: shop, env, encoding: 'utf8' })
    say(`\n$ git log --graph --oneline --all\n${output('git', 'log', '--graph', '--oneline', '--all')}`)
    say(`$ node test.js\n${output('node', 'test.js')}`)
  } finally {
    rmSync(root, { recursive: true, force: true })
  }
}

async function demonstrate(env: Record<string, string>, beforeFixes = () => {}): Promise<void> {
  await delegateAndContinue(env)
  beforeFixes()
  await fixInParallel(env)
  say(`\nDone. The sessions of parts 1 and 2 are in ${dataDir}.`)
}

async function main(): Promise<void> {
  if (!existsSync(SERVER)) throw new Error(`${SERVER} is missing. Run "npm run build".`)
  const status = await runtimeStatus(dataDir)
  if (status.running && status.agents > 0) {
    throw new Error(
      `Agents are at work on ${dataDir}, and the demo would stop them. Wait, or set SUBAGENT_DATA_DIR to another folder.`,
    )
  }
  const env = { ...process.env, SUBAGENT_DATA_DIR: dataDir, SUBAGENT_WORKSPACE: workspace }
  const own = process.env.SUBAGENT_MODEL?.trim()
  if (own) {
    say(`The children run on ${own}, from SUBAGENT_MODEL.`)
    return demonstrate(env)
  }
  say('SUBAGENT_MODEL is not set, so the children run on a scripted model on loopback.')
  say('It only picks tools, makes set edits and rewords results. The server, the runtime and the files are real.')
  const model = await startScriptedModel(demoScript)
  const scripted = {
    SUBAGENT_PROVIDER: 'spawn',
    SUBAGENT_MODEL: 'compatible/scripted',
    SUBAGENT_BASE_URL: `${model.url}/v1`,
    SUBAGENT_API_KEY: 'dummy-key-for-the-demo',
  }
  const scriptFixes = (): void => void (model.script = jobScript(SHOP_JOB, LOOP_HANDS))
  await demonstrate({ ...env, ...scripted }, scriptFixes).finally(() => model.close())
}

await main().catch((error) => {
  console.error(`\nThe demo failed: ${printable(messageOf(error))}`)
  process.exitCode = 1
})
