// Ripgrep for each system that the extension serves. npm installs only this machine's.
import { execSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'

/** Claude Desktop has no Linux build, but the extension is tested there. */
export const PLATFORMS = ['darwin', 'win32', 'linux']
export const PROCESSORS = ['x64', 'arm64']
const CACHE = 'node_modules/.cache/ripgreps'

function pinned() {
  const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'))
  const targets = PLATFORMS.flatMap((platform) => PROCESSORS.map((processor) => `${platform}-${processor}`))
  return targets.map((target) => {
    const name = `@vscode/ripgrep-${target}`
    const { version, integrity } = packages[`node_modules/${name}`]
    return { name, version, integrity, file: join(CACHE, `vscode-ripgrep-${target}-${version}.tgz`) }
  })
}

function isAsPinned({ file, integrity }) {
  return existsSync(file) && `sha512-${createHash('sha512').update(readFileSync(file)).digest('base64')}` === integrity
}

/** The name and tarball of each package, as the lock file has it. Only the first call needs the registry. */
export function fetchRipgreps() {
  const all = pinned()
  const missing = all.filter((each) => !isAsPinned(each))
  if (missing.length === 0) return all
  mkdirSync(CACHE, { recursive: true })
  const scratch = mkdtempSync(join(CACHE, 'partial-'))
  try {
    const specifiers = missing.map(({ name, version }) => `${name}@${version}`).join(' ')
    execSync(`npm pack --loglevel=error --ignore-scripts --pack-destination ${scratch} ${specifiers}`)
    for (const name of readdirSync(scratch)) renameSync(join(scratch, name), join(CACHE, name))
  } finally {
    rmSync(scratch, { recursive: true, force: true })
  }
  const wrong = missing.find((each) => !isAsPinned(each))
  if (wrong) throw new Error(`The registry's ${wrong.name} does not have the integrity that package-lock.json gives.`)
  return all
}
