import { expect, test } from 'vitest'
import { calling, puppet } from '../rules/stage.ts'
import { gate } from '../support/gate.ts'
import { useBrowser } from './browser.ts'

const { open } = useBrowser()

test('an answer grows as it streams, and stays still for a reader who has scrolled up', async () => {
  const { runtime, page, start, texts } = await open()
  const hand = puppet()
  runtime.registerProvider(hand.provider)
  await start('hold', { provider: 'puppet' })
  const { turn, finish } = await hand.held('hold')
  let whole = ''
  const stream = (from: number, to: number) => {
    const more = Array.from(
      { length: to - from },
      (_, index) => `Paragraph **${from + index}** ${'word '.repeat(20)}\n\n`,
    )
    whole += more.join('')
    turn.progress(more.join(''))
  }
  const paragraph = (number: number) => page.locator('.words p', { hasText: `Paragraph ${number} ` })
  const gap = () =>
    page.locator('#panel').evaluate((panel) => panel.scrollHeight - panel.scrollTop - panel.clientHeight)

  stream(0, 2)
  await texts('.words strong').toEqual(['0', '1'])
  stream(2, 150)
  await paragraph(149).waitFor()
  expect(await gap()).toBeLessThan(2)

  await page.locator('#panel').evaluate((panel) => panel.scrollBy(0, -10))
  const place = await paragraph(145).boundingBox()
  stream(150, 200)
  await paragraph(199).waitFor()
  expect(await paragraph(145).boundingBox()).toEqual(place)

  // The runtime now keeps only its end.
  stream(200, 400)
  await page.waitForResponse(async (response) => (await response.text()).includes('text_skipped'))
  turn.record({ type: 'assistant', parts: [{ type: 'text', text: whole }] })
  await paragraph(399).waitFor()
  expect(await paragraph(145).boundingBox()).toEqual(place)
  expect(await page.locator('.words p').count()).toBe(400)

  await page.getByRole('button', { name: 'Follow the end' }).click()
  finish({ stopReason: 'completed' })
  await texts('.settlement .state').toEqual(['completed'])
  expect(await gap()).toBeLessThan(2)
})

test("shows a rate limit with its cause, and a command's and a check's output as they grow", async () => {
  const until = (file: string) => `until [ -e ${file} ]; do sleep 0.05; done`
  const command = `echo one; ${until('first')}; echo two; ${until('second')}`
  const retry = gate()
  let isLimited = false
  const { world, start, texts } = await open(async ({ results }) => {
    if (results.length > 0) return 'done'
    if (isLimited) return retry.pass().then(() => calling('shell', { command }))
    isLimited = true
    return { status: 429, error: 'Slow <b>down</b>', headers: { 'retry-after': '1' } }
  })
  await start('work', { check: `echo testing; ${until('third')}` })

  await texts('.pending').toEqual([expect.stringMatching(/Waiting for its model.*so far.*429.*Slow <b>down<\/b>/)])
  retry.open()
  await texts('.call .note, .output').toEqual([expect.stringMatching(/^running/), 'one'])
  world.write('first', '')
  await texts('.output').toEqual(['one\ntwo'])
  world.write('second', '')
  await texts('.pending').toEqual([expect.stringMatching(/Running its check.*\$ echo testing.*donetesting$/)])
  world.write('third', '')

  await texts('.settlement .state, .pending, .output').toEqual(['completed'])
})
