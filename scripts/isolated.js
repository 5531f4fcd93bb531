import { spawnSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { basename, join, resolve } from 'node:path'

export const programs = resolve(process.env.SUBAGENT_TEST_PROGRAMS || '.real-programs')

export function run(command, args, options) {
  const { status, error } = spawnSync(command, args, { stdio: 'inherit', ...options })
  if (error) console.error(`${command} could not be run: ${error.message}`)
  return status === 0
}

function install(from) {
  const name = basename(from)
  const to = join(programs, name)
  const isCurrent = (file) =>
    existsSync(join(to, file)) && readFileSync(join(to, file)).equals(readFileSync(join(from, file)))
  // npm writes this file last.
  if (existsSync(join(to, 'node_modules/.package-lock.json')) && readdirSync(from).every(isCurrent)) return true
  console.log(`Installing ${name} in ${to}`)
  rmSync(to, { recursive: true, force: true })
  cpSync(from, to, { recursive: true })
  const verb = existsSync(join(from, 'package-lock.json')) ? 'ci' : 'install'
  return run('npm', [verb, '--prefix', to, '--no-audit', '--no-fund'], { cwd: to })
}

/** Installs the CPU build of a program from conda-forge. Without it, only the tests that need it fail. */
function installFromConda([name, version]) {
  const to = join(programs, name)
  const records = join(to, 'conda-meta')
  if (existsSync(records) && readdirSync(records).some((file) => file.startsWith(`${name}-${version}-`))) return
  console.log(`Installing ${name} in ${to}`)
  rmSync(to, { recursive: true, force: true })
  const args = ['create', '-y', '-p', to, '--override-channels', '-c', 'conda-forge', `${name}=${version}=cpu*`]
  if (!run('micromamba', args))
    console.error(`The tests of ${name} will fail. Install micromamba, or run with conda: conda ${args.join(' ')}`)
}

function onLoopback(command, { node = process.execPath, variables }) {
  const home = mkdtempSync(join(tmpdir(), 'real-home-'))
  const bin = join(home, 'bin')
  mkdirSync(bin)
  symlinkSync(node, join(bin, 'node'))
  const env = {
    HOME: home,
    LANG: 'C.UTF-8',
    TERM: 'dumb',
    NO_COLOR: '1',
    PATH: `${bin}:/usr/bin:/bin:/usr/sbin:/sbin`,
    SUBAGENT_TEST_PROGRAMS: programs,
    ...variables,
  }
  const unshare = ['--net', ...(process.getuid() === 0 ? [] : ['--map-root-user'])]
  try {
    const script = 'ip link set lo up && exec "$@"'
    return run('unshare', [...unshare, 'sh', '-c', script, 'sh', ...command, ...process.argv.slice(2)], { env })
  } finally {
    rmSync(home, { recursive: true, force: true })
  }
}

/**
 * Installs the programs pinned in these folders, and those of `fromConda` by name and version. Then it runs `command`
 * where they can find no login and reach no vendor.
 */
export function runIsolated(manifests, command, { fromConda = {}, ...options } = {}) {
  if (process.platform !== 'linux') {
    console.error('This cuts off the network with a Linux namespace. Run it on Linux, or in a container.')
    process.exit(1)
  }
  Object.entries(fromConda).forEach(installFromConda)
  process.exitCode = manifests.every(install) && onLoopback(command, options) ? 0 : 1
}
