// A worktree that is ready, against what a person would do by hand.
import { execFile } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { installed } from '../test/real/installed.ts'
import { type Figure, inTurns, timed } from './figures.ts'
import { ANSWER, type Rig, times, withRig } from './rig.ts'

// About what a small library has with vitest, eslint and TypeScript: 9,000 files and 120 MB.
const PACKAGES = 360
const FILES = 24
const LINES = 280
const ROUNDS = 5

const MANAGERS = {
  npm: { program: () => join(dirname(process.execPath), 'npm'), offline: 'ci --offline --no-audit --no-fund' },
  pnpm: { program: () => installed('pnpm/node_modules/.bin/pnpm'), offline: 'install --offline --frozen-lockfile' },
}

const run = (rig: Rig, cwd: string, command: string) =>
  promisify(execFile)('/bin/sh', ['-ec', command], { cwd, env: { ...rig.env, CI: '1' } })

function write(file: string, content: string) {
  mkdirSync(dirname(file), { recursive: true })
  writeFileSync(file, content)
}

/** Serves made-up packages on loopback. Each depends on another, and one in ten has a program. */
async function startRegistry(rig: Rig) {
  const bodies = new Map<string, string | Buffer>()
  const server = createServer((request, response) => {
    const body = bodies.get(request.url ?? '')
    response.writeHead(body ? 200 : 404).end(body)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  for (let index = 0; index < PACKAGES; index++) {
    const name = `made-up-${index}`
    const folder = join(rig.root, 'packages', name)
    const dependencies = index + 10 < PACKAGES ? { [`made-up-${index + 10}`]: '1.0.0' } : {}
    const manifest = {
      name,
      version: '1.0.0',
      dependencies,
      ...(index % 10 === 0 && { bin: { [name]: 'lib/0/0.js' } }),
    }
    write(join(folder, 'package/package.json'), JSON.stringify(manifest))
    for (let file = 0; file < FILES; file++) {
      const lines = Array.from(
        { length: LINES },
        (_, line) => `exports.value${line} = 'package ${index}, file ${file}, ${line * 7919}'`,
      )
      write(join(folder, `package/lib/${file % 3}/${file}.js`), lines.join('\n'))
    }
    await run(rig, folder, 'tar -czf packed.tgz package')
    const packed = readFileSync(join(folder, 'packed.tgz'))
    const dist = {
      tarball: `${url}/${name}.tgz`,
      integrity: `sha512-${createHash('sha512').update(packed).digest('base64')}`,
    }
    bodies.set(`/${name}.tgz`, packed)
    bodies.set(
      `/${name}`,
      JSON.stringify({ name, 'dist-tags': { latest: '1.0.0' }, versions: { '1.0.0': { ...manifest, dist } } }),
    )
  }
  return { url, close: () => (server.close(), server.closeAllConnections()) }
}

async function createProject(rig: Rig, program: string) {
  const registry = await startRegistry(rig)
  const dependencies = Object.fromEntries(Array.from({ length: 10 }, (_, index) => [`made-up-${index}`, '1.0.0']))
  write(join(rig.cwd, 'package.json'), JSON.stringify({ name: 'project', dependencies }))
  write(join(rig.cwd, '.gitignore'), 'node_modules/\n')
  write(join(rig.env.HOME, '.npmrc'), `registry=${registry.url}\nupdate-notifier=false\n`)
  for (const [index, code] of times(200, () => 'export {}\n').entries()) write(join(rig.cwd, `src/${index}.js`), code)
  try {
    await run(rig, rig.cwd, `"${program}" install`)
  } finally {
    registry.close()
  }
  await run(rig, rig.cwd, 'git init -q; git add -A; git -c user.name=u -c user.email=u@example.org commit -qm start')
}

/** Ours is timed from the call until the child's model is asked, which it is once the worktree is ready. */
function compare(name: keyof typeof MANAGERS): Promise<Figure> {
  const { program, offline } = MANAGERS[name]
  return withRig({}, async (rig) => {
    await createProject(rig, program())
    const server = await rig.ours()
    await server.delegate()
    const worktrees = join(rig.dataDir, 'worktrees')
    const ours = async () => {
      const earlier = existsSync(worktrees) ? readdirSync(worktrees) : []
      const began = performance.now()
      let ms = Number.NaN
      rig.model.script = () => {
        const [made = ''] = readdirSync(worktrees).filter((each) => !earlier.includes(each))
        if (existsSync(join(worktrees, made, 'node_modules/made-up-0/package.json'))) ms = performance.now() - began
        // Keeps the worktree, as the others are kept: making a file is slower for a while after many were deleted.
        write(join(worktrees, made, 'work.txt'), 'work')
        return ANSWER
      }
      await server.delegate({ worktree: true })
      if (Number.isNaN(ms)) throw new Error('The worktree had no dependencies')
      return ms
    }
    let count = 0
    const byHand = () => {
      const folder = `../by-hand-${++count}`
      return timed(() => run(rig, rig.cwd, `git worktree add -q ${folder}; cd ${folder}; "${program()}" ${offline}`))
    }
    const [value, against] = await inTurns(ROUNDS, ours, byHand)
    return {
      name: `A ready worktree, against \`git worktree add\` and ${name} offline`,
      unit: 'ms',
      value,
      against,
      most: 0.5,
    }
  })
}

export async function worktree(): Promise<Figure[]> {
  return [await compare('npm'), await compare('pnpm')]
}
