import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { programs, run } from '../isolated.js'

const FROM_CONDA = ['nodejs=22', 'powershell=7.5']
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
  if (!existsSync('/usr/lib/wine/wine64')) {
    console.error('This needs Windows, or Debian with: apt-get install wine wine64 binutils-mingw-w64-x86-64')
    process.exit(1)
  }
  const prefix = 'scripts/wine/prefix.sh'
  return {
    TEMPLATE: madeOnce('prefix', readFileSync(prefix), (folder) =>
      run('unshare', ['--net', '--map-root-user', 'bash', prefix, folder]),
    ),
    CONDA: madeOnce('conda', FROM_CONDA, fromConda(FROM_CONDA)),
    PACKAGES: nativePackages(),
  }
}
