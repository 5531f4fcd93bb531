// Writes the library's types. tsc declares every module that it loads, and the public types reach only a few of them.
import { execFileSync } from 'node:child_process'
import { copyFileSync, mkdirSync, rmSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'

const ALL = 'dist/all-types'
const tsc = (...args) =>
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...args], { encoding: 'utf8' })

tsc('-p', 'tsconfig.build.json', '--outDir', ALL)
const loaded = tsc('--ignoreConfig', '--listFilesOnly', '--module', 'nodenext', `${ALL}/index.d.ts`)
  .trim()
  .split(/\r?\n/)
rmSync('dist/types', { recursive: true, force: true })
for (const name of loaded.map((path) => relative(ALL, path)).filter((path) => !path.startsWith('..'))) {
  mkdirSync(dirname(join('dist/types', name)), { recursive: true })
  copyFileSync(join(ALL, name), join('dist/types', name))
}
rmSync(ALL, { recursive: true })
