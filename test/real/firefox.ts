// Debian's Firefox, over WebDriver BiDi. Playwright drives only its own build of it.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { WebSocket } from 'undici'
import { expect, onTestFinished } from 'vitest'

/** WebDriver's names for keys that type nothing. */
export const KEYS = { Control: '\ue009', Enter: '\ue006', Tab: '\ue004', Escape: '\ue00c', ArrowDown: '\ue015' }

/** A headless one with its home and profile in `folder`. The test fails if the page logs an error. */
export async function startFirefox(folder: string) {
  mkdirSync(join(folder, 'profile'), { recursive: true })
  const args = ['--headless', '--no-remote', '--profile', join(folder, 'profile'), '--remote-debugging-port', '0']
  const env = { HOME: folder, TMPDIR: folder, PATH: process.env.PATH }
  const child = spawn('firefox-esr', args, { env, stdio: ['ignore', 'ignore', 'pipe'] })
  const exited = once(child, 'exit')
  const faults: string[] = []
  onTestFinished(async () => {
    child.kill()
    await exited
    expect(faults).toEqual([])
  })
  const listening = new Promise<string>((resolve) =>
    createInterface(child.stderr).on('line', (line) => /BiDi listening on (\S+)/.exec(line)?.slice(1).map(resolve)),
  )
  const address = await Promise.race([listening, exited.then(() => Promise.reject(new Error('Firefox did not start')))])
  const socket = new WebSocket(`${address}/session`)
  await once(socket, 'open')

  type Message = { id?: number; type: string; message?: string; result: unknown; params: Record<string, string> }
  const pending: ((message: Message) => void)[] = []
  socket.addEventListener('message', ({ data }) => {
    const message: Message = JSON.parse(data)
    if (message.id !== undefined) pending[message.id]?.(message)
    else if (message.params.level === 'error') faults.push(String(message.params.text))
  })
  async function command<Result>(method: string, params: object): Promise<Result> {
    const reply = await new Promise<Message>((resolve) =>
      socket.send(JSON.stringify({ id: pending.push(resolve) - 1, method, params })),
    )
    if (reply.type === 'error') throw new Error(`${method}: ${reply.message}`)
    return reply.result as Result
  }

  await command('session.new', { capabilities: {} })
  await command('session.subscribe', { events: ['log.entryAdded'] })
  const { context } = await command<{ context: string }>('browsingContext.create', { type: 'tab' })
  const inTab = <Result>(method: string, params: object) => command<Result>(method, { context, ...params })

  /** Runs `code` in the page. Its value must be JSON. */
  async function evaluate<Input, Value>(code: (input: Input) => Value, input?: Input): Promise<Value> {
    const expression = `JSON.stringify((${code.toString()})(${JSON.stringify(input)}) ?? null)`
    const { result, exceptionDetails } = await command<{
      result?: { value: string }
      exceptionDetails?: { text: string }
    }>('script.evaluate', { expression, target: { context }, awaitPromise: false })
    if (!result) throw new Error(exceptionDetails?.text)
    return JSON.parse(result.value)
  }
  const textsOf = (selector: string) =>
    evaluate((wanted) => [...document.querySelectorAll(wanted)].map(({ textContent }) => textContent), selector)
  const act = (type: string, actions: object[]) =>
    inTab('input.performActions', { actions: [{ type, id: type, actions }] })
  /** Holds the keys down together. */
  const press = (...keys: string[]) =>
    act(
      'key',
      ['keyDown', 'keyUp'].flatMap((type) => keys.map((value) => ({ type, value }))),
    )

  return {
    inTab,
    evaluate,
    press,
    goto: (url: string) => inTab('browsingContext.navigate', { url, wait: 'complete' }),
    reload: () => inTab('browsingContext.reload', { wait: 'complete' }),
    texts: (selector: string) => expect.poll(() => textsOf(selector)),
    async type(text: string) {
      for (const key of text) await press(key)
    },
    /** Clicks the first match whose text begins so, once there is one. */
    click: async (selector: string, text: string) => {
      const indexOf = async () => (await textsOf(selector)).findIndex((each) => each?.trim().startsWith(text))
      await expect.poll(indexOf).not.toBe(-1)
      const { nodes } = await inTab<{ nodes: object[] }>('browsingContext.locateNodes', {
        locator: { type: 'css', value: selector },
      })
      const origin = { type: 'element', element: nodes[await indexOf()] }
      const buttons = ['pointerDown', 'pointerUp'].map((type) => ({ type, button: 0 }))
      await act('pointer', [{ type: 'pointerMove', x: 0, y: 0, origin }, ...buttons])
    },
  }
}
