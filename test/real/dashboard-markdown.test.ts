import { expect, test } from 'vitest'
import { press, useBrowser } from './browser.ts'

const { open } = useBrowser()

test('renders tables, lists and code, and breaks no word to fit them', async () => {
  const name = 'aVeryLongNameOfAFunctionThatMustNotBeBrokenInTheMiddleToFitItsColumn'
  const answer = [
    '# Findings',
    `| Name | Calls |\n|---|--:|\n| ${name} | 3 |`,
    '7. **first**\n8. `second`',
    `\`\`\`ts\nif (a < b) {\n  ${name}()\n}\n\`\`\``,
  ].join('\n\n')
  const { page, start, texts } = await open(() => answer)
  await page.setViewportSize({ width: 400, height: 900 })
  await start('table')

  await texts('.words :is(h3, th, td)').toEqual(['Findings', 'Name', 'Calls', name, '3'])
  await texts('.words ol[start="7"] :is(strong, code)').toEqual(['first', 'second'])
  await texts('.words pre').toEqual([`if (a < b) {\n  ${name}()\n}`])
  expect(await page.locator('.words pre').evaluate((pre) => getComputedStyle(pre).fontFamily)).toContain('monospace')
  const [heading, cell] = await Promise.all(['th', 'td'].map((tag) => page.locator(tag).first().boundingBox()))
  expect(cell?.height).toBe(heading?.height)
  expect(await page.locator('#panel').evaluate((panel) => panel.scrollWidth - panel.clientWidth)).toBe(0)
})

test('makes no element of HTML, fetches no image, and links only to the web', async () => {
  const { world, page, start, texts } = await open(({ task }) =>
    task === 'deep'
      ? `${'> '.repeat(200)}the bottom`
      : [
          '<b>bold</b> <script>alert(1)</script> &#x202e;',
          `![a chart](${world.model.url}/chart.png) [web](${world.model.url}/page) README.md`,
          '[script](javascript:alert(1)) [data](data:text/html,x) [file](src/a.ts) [api](/api/send) [bare](//localhost)',
        ].join('\n\n'),
  )
  await start('links')

  await texts('.words p').toEqual([
    '<b>bold</b> <script>alert(1)</script> \\u202e',
    '[image: a chart] web README.md',
    'script data file api bare',
  ])
  await texts('.words a[rel="noopener noreferrer"]').toEqual(['[image: a chart]', 'web'])
  expect(await page.locator('.words :is(a, b, script, img)').count()).toBe(2)
  expect(world.model.otherPaths).toEqual([])

  await start('deep')
  await page.getByRole('treeitem', { name: 'deep' }).click()
  await texts('.words').toEqual([expect.stringMatching(/> the bottom$/)])
})

test('drops neither a line that looks like a definition nor a cell without a heading, and nests no links', async () => {
  const ragged = '| Type | Use |\n|---|---|\n| `a | b` | the last cell |'
  const answer = [
    '[ERROR]: timeout',
    ragged,
    '> One | Two\n> ---|---\n> | a \\| b | c |',
    '[![passing](http://127.0.0.1:1/badge.svg)](http://127.0.0.1:1/build)',
  ]
  const { page, start, texts } = await open(() => answer.join('\n\n'))
  await start('odd')

  await texts('.words :is(p, pre, td)').toEqual(['[ERROR]: timeout', ragged, 'a | b', 'c', '[image: passing]'])
  expect(await page.locator('.words a').getAttribute('href')).toBe('http://127.0.0.1:1/build')
})

test('cuts a long answer between words, opens all of it, and keeps the focus', async () => {
  const answer = `${'several words '.repeat(10_000)}and the end`
  const { page, start, texts } = await open(() => answer)
  await start('long')
  await texts('.words p').toEqual([expect.stringMatching(/^.{7000,8000} (several|words)$/)])

  await page.getByRole('button', { name: 'Show more' }).focus()
  await press(page, 'Enter')
  await texts(':focus').toEqual([expect.stringMatching(/^Show more/)])
  await press(page, 'Enter')

  await texts('.words p').toEqual([answer])
  await texts(':focus').toEqual(['Show less'])
})
