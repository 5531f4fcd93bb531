// Packs dist/ as one Claude Desktop extension for every system, with only those files of each package that are used.
// With --unpacked FOLDER it leaves those files there, which saves the ten seconds of compressing them.
import { execFileSync } from 'node:child_process'
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { filesInTarball } from '../src/runtime/util/tarball.ts'
import { manifest } from './mcpb-manifest.js'
import { fetchRipgreps, PROCESSORS } from './ripgreps.js'

const { name, version } = manifest
const { packages } = JSON.parse(readFileSync('dist/build.json', 'utf8'))
const USED = {
  ...Object.fromEntries(Object.entries(packages).map(([each, sums]) => [each, Object.keys(sums)])),
  '@vscode/ripgrep': ['package.json'],
  '@anthropic-ai/sandbox-runtime': ['package.json', ...PROCESSORS.map((each) => `vendor/seccomp/${each}`)],
}

const { values, positionals } = parseArgs({ options: { unpacked: { type: 'string' } }, allowPositionals: true })
const stage = values.unpacked ?? mkdtempSync(join(tmpdir(), 'mcpb-'))
const copy = (from, to = from) =>
  cpSync(from, join(stage, to), { recursive: true, filter: (path) => path !== join('dist', 'types') })

function write(path, content) {
  mkdirSync(dirname(join(stage, path)), { recursive: true })
  writeFileSync(join(stage, path), content)
}

function fillStage() {
  copy('dist')
  copy('LICENSE')
  copy('scripts/mcpb-icon.png', manifest.icon)
  for (const [each, paths] of Object.entries(USED)) {
    const folder = join('node_modules', each)
    const licences = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file))
    for (const path of [...paths, ...licences]) copy(join(folder, path))
  }
  for (const ripgrep of fetchRipgreps()) {
    for (const [path, bytes] of filesInTarball(readFileSync(ripgrep.file)))
      write(join('node_modules', ripgrep.name, path.replace(/^package\//, '')), bytes)
  }
  write('package.json', JSON.stringify({ name, version, type: 'module' }))
  write('manifest.json', JSON.stringify(manifest, null, 2))
}

function pack(output) {
  // It validates the manifest first.
  execFileSync(process.execPath, ['node_modules/@anthropic-ai/mcpb/dist/cli/cli.js', 'pack', stage, output], {
    encoding: 'utf8',
  })
  console.log(output)
}

try {
  fillStage()
  if (!values.unpacked) pack(resolve(positionals[0] ?? `${name}-${version}.mcpb`))
} finally {
  if (!values.unpacked) rmSync(stage, { recursive: true, force: true })
}
