import { expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { createRepository, writing } from '../support/repository.ts'
import { press, useBrowser } from './browser.ts'

const { open } = useBrowser()

test('lists every file of a diff with its true counts, and follows a child that is running', async () => {
  const commands = [
    'echo more >> a.txt',
    'mv old.txt "né w.txt"; rm gone.txt; chmod +x run.sh; seq 60000 > huge.txt; printf "\\0" > z.bin; echo last > zz.txt',
  ]
  const second = gate()
  const { world, page, start, texts } = await open(async ({ results }) => {
    if (results.length === 1) await second.pass()
    const command = commands[results.length]
    return command ? { calls: [{ name: 'shell', input: { command } }] } : 'done'
  })
  createRepository(world, { 'a.txt': 'first\n', 'old.txt': 'moved\n', 'gone.txt': 'gone\n', 'run.sh': 'true\n' })
  await start('work', { worktree: true })
  await page.getByRole('button', { name: 'Diff' }).click()
  await texts('.file summary').toEqual(['a.txt+1−0'])

  second.open()

  await texts('.file summary').toEqual([
    'a.txt+1−0',
    'gone.txtdeleted+0−1',
    'huge.txtadded+60,000−0',
    'old.txt → né w.txtrenamed+0−0',
    'run.shmode 100644 → 100755+0−0',
    'z.binadded, binary',
    'zz.txtadded+1−0',
  ])
  await texts('.totals').toEqual(['7 files +60,002−1'])
  await texts('.added').toEqual(['+more', '+last'])

  for (const name of ['huge.txt', 'run.sh', 'z.bin']) await page.locator('summary', { hasText: name }).click()
  await texts('.file .inside .muted').toEqual(['No line changed.', 'A binary file has no lines to show.'])
  await texts('.added[data-after="60000"]').toEqual(['+60000'])
})

test.for(['land_agent', 'git'])(
  'has the counts of git and opens each file, after the branch is merged and deleted by %s',
  async (by) => {
    const numbered = (word: string) => Array.from({ length: 120 }, (_, index) => `${word} ${index}\n`).join('')
    const command = [
      'mv one.txt uno.txt; mv two.txt dos.txt; echo tail >> uno.txt; sed -i 1d dos.txt',
      'seq -f "a dependency with a long name, number %g" 20000 > lock.json',
      `printf 'x\\r\\n' > "$(printf 'odd\\033.txt')"; seq 20000 >> odd*; echo last > zz.txt`,
    ].join('; ')
    const { world, runtime, page, start, texts } = await open(({ results }) =>
      results.length > 0 ? 'done' : { calls: [{ name: 'shell', input: { command } }] },
    )
    const git = createRepository(world, { 'one.txt': numbered('one'), 'two.txt': numbered('two') })
    const id = await start('work', { worktree: true })
    await runtime.wait([id])
    if (by === 'git') {
      git('merge', `subagent/${id}`)
      git('branch', '-d', `subagent/${id}`)
    } else await runtime.land(id)
    expect(git('diff', '--shortstat', 'HEAD@{1}')).toBe(' 5 files changed, 40003 insertions(+), 1 deletion(-)')

    await page.getByRole('button', { name: 'Diff' }).click()

    await texts('.totals').toEqual(['5 files +40,003−1'])
    await texts('.file[open] summary').toEqual([
      'two.txt → dos.txtrenamed+0−1',
      'one.txt → uno.txtrenamed+1−0',
      'zz.txtadded+1−0',
    ])
    await page.locator('summary', { hasText: 'odd\\u001b.txt' }).click()
    await texts('.added[data-after="1"]').toEqual(['+x␍', '+last'])
    await page.locator('summary', { hasText: 'odd' }).click()
    await page.locator('summary', { hasText: 'lock.json' }).click()
    await page.locator('button', { hasText: 'Show more lines' }).focus()
    await press(page, 'Enter')
    await texts('.added[data-after="20000"]').toEqual(['+a dependency with a long name, number 20000'])
    await texts(':focus').toEqual(['lock.jsonadded+20,000−0'])
  },
)

test('reads a diff again after an error', async () => {
  const { world, runtime, page, start, texts } = await open(writing)
  createRepository(world)
  await runtime.wait([await start('write a.txt new', { worktree: true })])
  await texts('.settlement .state').toEqual(['completed'])
  await page.route('**/api/diff', (route) => route.abort())
  await page.getByRole('button', { name: 'Diff' }).click()
  await texts('#panel').toEqual([expect.stringContaining('does not answer')])

  await page.unroute('**/api/diff')

  await texts('#panel > p').toEqual(['1 file +1−1'])
})
