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
import type { Round } from './round.ts'
import { until } from './site.ts'

export const PLUGINS = {
  throws: (ms: number) => `setTimeout(() => { throw new Error('oops') }, ${ms})`,
  exits: (ms: number) => `setTimeout(() => process.exit(3), ${ms})`,
  // A loop would block just as well, but take a core from the other rounds.
  blocks: (ms: number) => `setTimeout(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0), ${ms})`,
  neverResolves: () => 'return new Promise(() => {})',
}

interface Mischief {
  model: { url: string; close(): Promise<void> }
  plugins: string[]
  /** What its failure must name. */
  cause: RegExp
  mend?: () => void
}

/** Its model answers only once the plugin is gone, so that the child cannot finish first. */
export async function badPlugin(path: string, body: string): Promise<Mischief> {
  const mended = deferred()
  writeFileSync(path, `export default () => { ${body} }`)
  const model = await startScriptedModel(() => mended.promise.then(() => 'done'))
  return { model, plugins: [path], cause: new RegExp(path), mend: () => mended.resolve() }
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
  return { model: { url, close }, plugins: [], cause: /\d MB/ }
}

/** Resolves once its server runs. It then goes on beside the faults that follow, and suffers them too. */
export async function moveIn(round: Round, name: string, { model, plugins, cause, mend }: Mischief) {
  const { root, dataDir, env } = round.site
  const [workspace, settings] = [join(root, name), join(root, `${name}.json`)]
  mkdirSync(workspace)
  writeFileSync(settings, JSON.stringify({ plugins }))
  const host = round.hostIn(workspace, { ...env, SUBAGENT_CONFIG: settings, SUBAGENT_BASE_URL: `${model.url}/v1` })
  round.hostile.push({ workspace, cause })
  await host.start()

  async function live() {
    try {
      while (!(await host.attempt('subagent', { prompt: name, run_in_background: true })));
      await until(
        `${name} to be found out`,
        async () => {
          await host.call('wait_agent', { timeout_seconds: 5 })
          return host.heard.length > 0
        },
        20,
      )
    } catch (error) {
      if (!(error instanceof Refused && cause.test(error.message))) throw error
      round.count('calls.refusedToTheGuilty')
    }
    writeFileSync(settings, '{}')
    mend?.()
    await drain(host, { dataDir, workspace })
  }
  round.meanwhile(live().finally(() => Promise.all([round.dismiss(host), model.close()])))
}
