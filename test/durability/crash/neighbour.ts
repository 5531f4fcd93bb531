// A host in another workspace whose plugin or model misbehaves. Only its own work may fail, and by name.

import { once } from 'node:events'
import { mkdirSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { deferred } from '../../../src/runtime/util/deferred.ts'
import { startScriptedModel } from '../../support/scripted-model.ts'
import { drain } from './drain.ts'
import { Refused } from './host.ts'
import type { Guilt } from './outcomes.ts'
import type { Round } from './round.ts'
import { until } from './site.ts'

/** A plugin whose provider does this a moment into each turn. */
const inTurn = (mischief: string) => (ms: number) =>
  `
  const run = () => new Promise(() => setTimeout(() => { ${mischief} }, ${ms}))
  const driver = { name: 'bad', canResume: true, open: () => ({ run }) }
  runtime.registerProvider({ name: 'bad', description: '', driver, capabilities: {}, prepare: () => ({}) })`

export const PLUGINS = {
  throws: inTurn("throw new Error('oops')"),
  exits: inTurn('process.exit(3)'),
  // A loop would block just as well, but take a core from the other rounds.
  blocks: inTurn('Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)'),
  neverResolves: () => 'return new Promise(() => {})',
}

interface Mischief {
  model: { url: string; close(): Promise<void> }
  plugins: string[]
  /** One child is started on each. */
  providers: string[]
  guilt: Guilt
  /** Once it has been found out. */
  relent?: () => void
}

/** Beside the guilty child works an innocent one, whose model answers only when the plugin has been found out. */
export async function badPlugin(path: string, body: string): Promise<Mischief> {
  const foundOut = deferred()
  writeFileSync(path, `export default (runtime) => { ${body} }`)
  return {
    model: await startScriptedModel(() => foundOut.promise.then(() => 'done')),
    plugins: [path],
    providers: ['spawn', 'bad'],
    guilt: { provider: 'bad', cause: new RegExp(path) },
    relent() {
      // A host whose plugin never loads can make no call at all.
      if (body === PLUGINS.neverResolves()) writeFileSync(path, 'export default () => {}')
      foundOut.resolve()
    },
  }
}

export async function endlessStream(): Promise<Mischief> {
  const piece = `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content: 'and again '.repeat(6000) } }] })}\n\n`
  const server = createServer((request, response) => {
    const pour = () => {
      while (!response.destroyed && response.write(piece));
    }
    request.resume()
    response.writeHead(200, { 'content-type': 'text/event-stream' }).on('drain', pour)
    pour()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const close = async () => server.close().closeAllConnections()
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  return { model: { url, close }, plugins: [], providers: ['spawn'], guilt: { provider: 'spawn', cause: /\d MB/ } }
}

/** Resolves once its server runs. It then goes on beside the faults that follow, and suffers them too. */
export async function moveIn(round: Round, name: string, { model, plugins, providers, guilt, relent }: Mischief) {
  const { root, dataDir, env } = round.site
  const [workspace, settings] = [join(root, name), join(root, `${name}.json`)]
  mkdirSync(workspace)
  writeFileSync(settings, JSON.stringify({ plugins }))
  const host = round.hostIn(workspace, { ...env, SUBAGENT_CONFIG: settings, SUBAGENT_BASE_URL: `${model.url}/v1` })
  round.hostile.push({ workspace, guilt })
  await host.start()

  async function live() {
    try {
      for (const provider of providers) await host.call('subagent', { prompt: name, provider, run_in_background: true })
      await until(
        `${name} to be found out`,
        async () => {
          await host.call('wait_agent', { timeout_seconds: 5, until: 'any' })
          return host.heard.length > 0
        },
        20,
      )
    } catch (error) {
      if (!(error instanceof Refused && guilt.cause.test(error.message))) throw error
      round.count('calls.refusedToTheGuilty')
    }
    relent?.()
    await drain(host, { dataDir, workspace })
  }
  round.meanwhile(live().finally(() => Promise.all([round.dismiss(host), model.close()])))
}
