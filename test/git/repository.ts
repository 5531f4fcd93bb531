import { execFileSync } from 'node:child_process'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { VERSION } from '../../src/runtime/util/version.ts'
import { calling, stage } from '../rules/stage.ts'

const IDENTITY = ['-c', 'user.name=Test', '-c', 'user.email=test@localhost', '-c', 'protocol.file.allow=always']

export const writes = (path: string, content: string) => calling('write_file', { path, content })
export const runs = (command: string) => calling('shell', { command })

/** A stage whose workspace is a repository with one commit of `files`. */
export async function repository(files: Record<string, string>, options: Parameters<typeof stage>[0] = {}) {
  const s = await stage(options)
  const { world } = s
  const gitAt = (cwd: string, ...args: string[]) =>
    execFileSync('git', [...IDENTITY, ...args], { cwd, env: world.env, encoding: 'utf8', stdio: 'pipe' }).trim()
  const git = (...args: string[]) => gitAt(world.workspace, ...args)
  const write = (folder: string, some: Record<string, string>) => {
    for (const [name, content] of Object.entries(some)) world.write(join(folder, name), content)
  }
  /** Commits everything in a checkout, after writing `more` there. */
  const commit = (more: Record<string, string> = {}, folder = world.workspace, message = 'first') => {
    write(folder, more)
    gitAt(folder, 'add', '-A')
    gitAt(folder, 'commit', '-m', message)
    return gitAt(folder, 'rev-parse', 'HEAD')
  }
  git('init', '-b', 'main')
  if (Object.keys(files).length > 0) commit(files)

  async function readDiff(agentId: string, path?: string) {
    const context = contextSource({ env: world.env, cwd: world.workspace })
    const client = new RuntimeClient({
      release: { version: VERSION, builtAt: 0 },
      context,
      launch: () => Promise.reject(),
    })
    onTestFinished(() => client.close())
    return client.service.read({ agentId, view: 'diff', offset: 0, path })
  }
  let turns = 0
  /** Runs a child in a worktree, with `work` standing for what it does in its folder, or for the files that it writes. */
  async function apart(
    work: ((cwd: string) => unknown) | Record<string, string>,
    more: Parameters<typeof s.begin>[1] = {},
  ) {
    const child = await s.hold(String(turns++), { worktree: true, ...more })
    const { cwd } = child.launch.descriptor
    await (typeof work === 'function' ? work(cwd) : write(cwd, work))
    child.finish()
    return s.settled(child.id)
  }
  const inData = (name: string) => (existsSync(join(world.dataDir, name)) ? readdirSync(join(world.dataDir, name)) : [])

  return Object.assign(s, {
    git,
    gitAt,
    commit,
    apart,
    readDiff,
    diff: async (id: string) => (await readDiff(id)).text,
    worktreeOf: (id: string) => s.logged(id, 'descriptor')[0]!.worktree!,
    read: (name: string) => readFileSync(join(world.workspace, name), 'utf8'),
    /** The worktrees, clones and branches of agents. */
    leftovers: () => [
      ...inData('worktrees'),
      ...inData('clones'),
      ...git('branch', '--list', 'subagent/*').split('\n').filter(Boolean),
    ],
    /** All that a landing may change. */
    state: () => [git('rev-parse', 'HEAD'), git('status', '--porcelain', '--ignored'), git('diff', 'HEAD')],
  })
}
