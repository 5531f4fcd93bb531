// The dashboard in Chromium.

import { type Browser, chromium, type Page } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import which from 'which'
import type { SettingsInput } from '../../src/index.ts'
import { startUi } from '../dashboard/ui.ts'
import type { Script } from '../support/scripted-model.ts'
import { createWorld, type World } from '../support/world.ts'

/** One browser for the test file that calls it. */
export function useBrowser() {
  let browser: Browser
  beforeAll(async () => {
    const offline = ['quic', 'background-networking', 'component-update', 'sync'].map((name) => `--disable-${name}`)
    const args = ['--disable-gpu', '--no-first-run', ...offline]
    browser = await chromium.launch({ executablePath: await which('chromium'), args })
  })
  afterAll(() => browser?.close())

  /** Starts `ui` and opens its page. The test fails if the page throws, breaks its policy or asks another origin. */
  async function visit(world: Pick<World, 'workspace' | 'env'>) {
    const ui = await startUi(world)
    const page = await browser.newPage()
    const faults: string[] = []
    page.on('pageerror', (error) => faults.push(error.message))
    page.on('console', (line) => /Content.Security|Trusted/i.test(line.text()) && faults.push(line.text()))
    page.on('request', (sent) => new URL(sent.url()).origin === ui.origin || faults.push(sent.url()))
    onTestFinished(async () => {
      await page.close()
      expect(faults).toEqual([])
    })
    // Chromium starts to intercept a moment after the first route is set, and a request made then would slip past.
    await page.route('**/never', (route) => route.abort())
    await page.goto(ui.url)
    const texts = (selector: string) => expect.poll(() => page.locator(selector).allTextContents())
    async function send(message: string) {
      await page.getByLabel('Message').fill(message)
      await page.getByRole('button', { name: 'Send' }).click()
    }
    return { ui, page, texts, send }
  }

  /** The page of a new world, whose runtime is in this process. */
  async function open(script: Script = ({ input }) => `re: ${input}`, settings: SettingsInput = {}) {
    const world = await createWorld({ script, settings })
    const runtime = await world.runtime()
    const start = async (prompt: string, more: object = {}) =>
      (await runtime.startContinuable({ prompt, label: prompt, ...more })).id
    return { world, runtime, start, ...(await visit(world)) }
  }

  /** It reaches no other machine. The test fails if it, or a frame in it, throws. */
  async function newPage() {
    const page = await browser.newPage()
    const faults: string[] = []
    page.on('pageerror', (error) => faults.push(error.message))
    await page.route(
      ({ hostname }) => !['localhost', '127.0.0.1'].includes(hostname),
      (route) => route.abort(),
    )
    onTestFinished(async () => {
      await page.close()
      expect(faults).toEqual([])
    })
    return page
  }

  return { open, visit, newPage }
}

export async function press(page: Page, ...keys: string[]) {
  for (const key of keys) {
    await page.keyboard.press(key)
    await page.evaluate(() => new Promise(requestAnimationFrame))
  }
}
