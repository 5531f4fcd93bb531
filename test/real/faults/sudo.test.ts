import { execFileSync, spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { SERVER } from '../../support/mcp-host.ts'
import { createWorld } from '../../support/world.ts'

const USER = 54_321
/** A root that is only mapped, as by `unshare`, has no other user. */
const isRealRoot = process.getuid?.() === 0 && /^\s*0\s+0\s/.test(readFileSync('/proc/self/uid_map', 'utf8'))

async function usersWorld() {
  const world = await createWorld({ dataDirName: 'home/.local/share/subagent-mcp' })
  // The checkout may be closed to that user.
  const bin = join(world.root, 'install/dist/server.js')
  cpSync(dirname(SERVER), dirname(bin), { recursive: true })
  writeFileSync(join(world.root, 'install/package.json'), '{"type":"module"}')
  execFileSync('chown', ['-R', `${USER}:${USER}`, world.root])
  const asUser = (...args: string[]) =>
    spawnSync(process.execPath, [bin, ...args], {
      cwd: world.workspace,
      env: { ...world.env, SUBAGENT_RUNTIME: 'embedded' },
      uid: USER,
      gid: USER,
      encoding: 'utf8',
    })
  const ofRoot = () => execFileSync('find', [world.root, '-uid', '0'], { encoding: 'utf8' })
  return { world, asUser, ofRoot }
}

test.runIf(isRealRoot)("nothing that runs under sudo leaves a file in a user's home", async () => {
  const { world, ofRoot } = await usersWorld()
  const env = { SUDO_UID: String(USER) }
  for (const args of [['ls'], ['doctor'], ['runtime', 'start'], ['setup', 'codex', '--write']])
    expect(await world.cli(args, { env })).toMatchObject({ code: 1, stderr: expect.stringContaining('without sudo') })
  expect((await (await world.server({ env })).call('list_agents')).text).toContain('without sudo')
  expect(await world.cli(['runtime', 'stop'], { env })).toMatchObject({ code: 0 })
  expect(ofRoot()).toBe('')
})

test.runIf(isRealRoot)('a user whom root has locked out is given the command that lets them in', async () => {
  const { world, asUser } = await usersWorld()
  const mend = (folder: string) => {
    const [, command = ''] = /belongs to root.* run: sudo (.*)/.exec(asUser('ls').stderr) ?? []
    expect(command).toContain(`chown -R ${USER}:${USER} '${folder}'`)
    expect(asUser('runtime', 'status').stderr).toContain(command)
    execFileSync('sh', ['-c', command])
    expect(asUser('ls')).toMatchObject({ status: 0 })
  }
  // What release 0.1.0 left, where it came first and where it came later.
  mkdirSync(join(world.dataDir, 'run'), { recursive: true, mode: 0o700 })
  mend(join(world.home, '.local'))
  writeFileSync(join(world.dataDir, 'run/9.sock'), '', { mode: 0o600 })
  mend(world.dataDir)
})
