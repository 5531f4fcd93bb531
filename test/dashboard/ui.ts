import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { onTestFinished } from 'vitest'
import type { RouteInputs, RouteOutputs } from '../../src/cli/dashboard/routes.ts'
import { SERVER } from '../support/mcp-host.ts'
import type { World } from '../support/world.ts'

/** The built `ui` command, called as its page calls it. It ends with the test. */
export async function startUi(world: Pick<World, 'workspace' | 'env'>, args: string[] = [], entry = SERVER) {
  const child = spawn(process.execPath, [entry, 'ui', '--json', ...args], {
    cwd: world.workspace,
    env: world.env,
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  const exited = once(child, 'exit')
  const stop = () => (child.kill('SIGINT'), exited)
  onTestFinished(() => stop().then(() => {}))
  const [line] = await once(createInterface(child.stdout), 'line')
  const { url, workspace } = JSON.parse(line) as { url: string; workspace: string }
  const { origin, port, hash } = new URL(url)
  const token = hash.replace('#token=', '')

  async function call<Name extends keyof RouteInputs>(name: Name, input: RouteInputs[Name]) {
    const headers = { authorization: `Bearer ${token}` }
    const response = await fetch(`${origin}/api/${name}`, { method: 'POST', headers, body: JSON.stringify(input) })
    return (await response.json()) as RouteOutputs[Name] & { error?: { code: string; message: string } }
  }
  return { url, workspace, origin, port, token, call, stop, process: child }
}
