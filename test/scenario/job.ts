// Three fixes to one repository, two of them in the same lines.

import { execFileSync } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import * as z from 'zod'

/** `from` and `to` are whole lines, without the last line break, and `from` occurs once. */
const edit = z.strictObject({ path: z.string(), from: z.string(), to: z.string() })
export type Edit = z.infer<typeof edit>

const fix = z.strictObject({ task: z.string(), edits: z.array(edit).min(1) })

export const jobShape = z.strictObject({
  /** Runs the test suite. */
  check: z.string(),
  /** The one that is reviewed. */
  first: fix,
  /** Conflicts with the first. `resolution` is applied to the first's version of the files that it names. */
  second: fix.extend({ resolution: z.array(edit).min(1) }),
  /** Its `edits` fail the check, until `mend` is applied after them. */
  third: fix.extend({ mend: z.array(edit).min(1) }),
})
export type Job = z.infer<typeof jobShape>

const total = (expression: string) => `export const total = (items) => ${expression}`
const line = (path: string, from: string, to: string): Edit[] => [{ path, from, to }]
const TOTALS = {
  before: total('sum(items.map((item) => item.price))'),
  quantity: total('sum(items.map((item) => item.price * (item.quantity ?? 1)))'),
  gifts: total('sum(items.map((item) => (item.gift ? 0 : item.price)))'),
  both: total('sum(items.map((item) => (item.gift ? 0 : item.price * (item.quantity ?? 1))))'),
}
const label = (expression: string) => `export const label = (cents) => '$' + ${expression}`
const LABELS = {
  before: label('cents / 100'),
  wrong: label('cents.toFixed(2)'),
  right: label('(cents / 100).toFixed(2)'),
}

export const SHOP_JOB: Job = {
  check: 'node test.js',
  first: {
    task: "Make total() in cart.js multiply by an item's quantity, if it has one.",
    edits: line('cart.js', TOTALS.before, TOTALS.quantity),
  },
  second: {
    task: 'Make total() in cart.js charge nothing for an item that has gift set.',
    edits: line('cart.js', TOTALS.before, TOTALS.gifts),
    resolution: line('cart.js', TOTALS.quantity, TOTALS.both),
  },
  third: {
    task: 'Make label() in label.js always show two decimals.',
    edits: line('label.js', LABELS.before, LABELS.wrong),
    mend: line('label.js', LABELS.wrong, LABELS.right),
  },
}

const SHOP = {
  '.gitignore': 'node_modules/',
  'package.json': '{ "name": "shop", "type": "module", "dependencies": { "sum": "1.0.0" } }',
  'cart.js': `import sum from 'sum'\n\n${TOTALS.before}`,
  'label.js': LABELS.before,
  'test.js': `import { equal } from 'node:assert'
import { total } from './cart.js'
import { label } from './label.js'

try {
  equal(total([{ price: 100 }, { price: 25 }]), 125)
  equal(label(125), '$1.25')
  console.log('2 tests passed')
} catch (error) {
  console.log('A test failed: ' + error.message)
  process.exitCode = 1
}`,
  // Ignored by git, so a worktree has it only if the runtime provides it.
  'node_modules/sum/package.json': '{ "name": "sum", "version": "1.0.0" }',
  'node_modules/sum/index.js': 'module.exports = (numbers) => numbers.reduce((a, b) => a + b, 0)',
}

/** Makes the repository of `SHOP_JOB`, with its dependency installed. */
export function createShop(folder: string, env: Record<string, string | undefined>) {
  for (const [path, content] of Object.entries(SHOP)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    writeFileSync(join(folder, path), `${content}\n`)
  }
  const git = (...args: string[]) => execFileSync('git', args, { cwd: folder, env, stdio: 'pipe' })
  git('init', '--initial-branch=main')
  git('config', 'user.name', 'Shop Keeper')
  git('config', 'user.email', 'keeper@example.com')
  git('config', 'commit.gpgSign', 'false')
  git('add', '.')
  git('commit', '-m', 'Open the shop')
}
