import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { programs, run } from '../isolated.js'

const FROM_CONDA = ['nodejs=22', 'powershell=7.5']
const FROM_DEBIAN = ['/usr/lib/wine/wine64', '/usr/bin/x86_64-w64-mingw32-gcc', '/usr/x86_64-w64-mingw32/lib/libz.a']
/** The packages whose Windows builds the product, vitest and the build load. */
const NATIVE = /^node_modules\/((?:@esbuild|@rolldown|@vscode|lightningcss).*win32-x64.*|napi-windows-.*)$/

/** The folder that `make` fills, made once for each `recipe`. Another run sees it whole or not at all. */
function madeOnce(name, recipe, make) {
  const parent = join(programs, 'windows')
  const folder = join(parent, `${name}-${createHash('sha256').update(String(recipe)).digest('hex').slice(0, 8)}`)
  if (existsSync(folder)) return folder
  console.log(`Installing ${folder}`)
  mkdirSync(parent, { recursive: true })
  const scratch = mkdtempSync(join(parent, 'partial-'))
  try {
    if (!make(join(scratch, name))) throw new Error(`${folder} could not be installed. See docs/testing.md.`)
    if (!existsSync(folder)) renameSync(join(scratch, name), folder)
  } finally {
    rmSync(scratch, { recursive: true, force: true })
  }
  return folder
}

function fromConda(names) {
  const from = ['--platform', 'win-64', '--override-channels', '-c', 'conda-forge', '--no-deps']
  return (folder) => run('micromamba', ['create', '-q', '-y', '-p', folder, ...from, ...names])
}

function nativePackages() {
  const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'))
  const pinned = Object.entries(packages).flatMap(([path, { version }]) =>
    NATIVE.test(path) ? [[NATIVE.exec(path)[1], version]] : [],
  )
  const manifest = JSON.stringify({ optionalDependencies: Object.fromEntries(pinned) })
  return madeOnce('packages', manifest, (folder) => {
    mkdirSync(folder)
    writeFileSync(join(folder, 'package.json'), manifest)
    const flags = ['--os=win32', '--cpu=x64', '--ignore-scripts', '--no-bin-links', '--no-audit', '--no-fund']
    // npm passes over an optional package that it cannot fetch.
    return (
      run('npm', ['install', '--prefix', folder, ...flags], { cwd: folder }) &&
      pinned.every(([name]) => existsSync(join(folder, 'node_modules', name)))
    )
  })
}

/** Installs what `node.sh` needs, and returns the variables that tell it where. */
export function installWindows() {
  if (!FROM_DEBIAN.every(existsSync)) {
    console.error('This needs Windows, or Debian with the Wine and MinGW packages that .ci/run installs.')
    process.exit(1)
  }
  const [prefix, git] = ['scripts/wine/prefix.sh', 'scripts/wine/git.sh']
  return {
    TEMPLATE: madeOnce('prefix', readFileSync(prefix), (folder) =>
      run('unshare', ['--net', '--map-root-user', 'bash', prefix, folder]),
    ),
    GIT: madeOnce(
      'git',
      [git, 'scripts/wine/sh.c'].map((file) => readFileSync(file)),
      (folder) => run('bash', [git, folder]),
    ),
    CONDA: madeOnce('conda', FROM_CONDA, fromConda(FROM_CONDA)),
    PACKAGES: nativePackages(),
  }
}
