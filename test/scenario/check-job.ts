import { execFileSync, execSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import * as z from 'zod'
import type { BackEnd } from '../contract/back-end.ts'
import { runningOn } from '../durability/support.ts'
import { descendantsOf } from '../support/processes.ts'
import { createWorld } from '../support/world.ts'
import { runJob } from './host.ts'
import { createShop, jobShape, SHOP_JOB } from './job.ts'
import { type Hands, jobScript } from './model.ts'

/** A job on a repository of your own, which has its dependencies and nothing uncommitted. `path` is added to PATH. */
const ownJob = jobShape.extend({ repository: z.string(), path: z.array(z.string()).optional() })

function jobFromEnvironment() {
  const file = process.env.SUBAGENT_TEST_JOB
  return file ? ownJob.parse(JSON.parse(readFileSync(file, 'utf8'))) : undefined
}

/**
 * Runs the small job, or the one in SUBAGENT_TEST_JOB, through the built server, and checks all that it must leave.
 * `programKeeps` matches what the provider's own program keeps in the temporary folder.
 */
export async function checkJob(
  { provider, setUp }: Pick<BackEnd, 'provider' | 'setUp'>,
  hands: Hands,
  { programKeeps = /^$/ } = {},
) {
  const own = jobFromEnvironment()
  const job = own ?? SHOP_JOB
  const world = await createWorld({ script: jobScript(job, hands) })
  const { settings = {}, env: programEnv } = setUp?.(world) ?? {}
  world.setSettings(settings)
  world.write(join(world.home, '.gitconfig'), '[user]\nname = Test\nemail = test@example.com\n')
  const [cwd, temp] = [own?.repository ?? world.workspace, join(world.root, 'temp')]
  mkdirSync(temp)
  const PATH = [...(own?.path ?? []), dirname(process.execPath), world.env.PATH].join(delimiter)
  const env = { ...world.env, ...programEnv, PATH, TMPDIR: temp }
  const git = (...args: string[]) => execFileSync('git', args, { cwd, env, encoding: 'utf8' })
  if (!own) createShop(cwd, env)
  expect(git('status', '--porcelain'), `${cwd} must have nothing uncommitted`).toBe('')
  const start = git('rev-parse', 'HEAD').trim()
  // So that the next provider finds the repository as it was.
  if (own) onTestFinished(() => void git('reset', '--keep', start))
  const surroundings = () => ({
    refs: git('for-each-ref', '--format=%(refname)'),
    worktrees: git('worktree', 'list', '--porcelain').match(/^worktree .*/gm),
    files: git('status', '--porcelain', '--ignored'),
    folders: readdirSync(cwd),
  })
  const before = surroundings()
  const host = await world.server({ cwd, env })

  const { settlements, landings } = await runJob(host.call, job, { provider })

  const passed = (rounds: number) => ({ command: job.check, passed: true, rounds })
  expect(settlements).toMatchObject({
    first: { check: passed(1) },
    second: { check: passed(1) },
    third: { check: passed(2) },
  })
  expect(settlements.first.denied).toBeUndefined()
  const landed = { landed: true, commit: expect.any(String), check: { command: job.check, passed: true } }
  expect(landings, JSON.stringify(landings)).toMatchObject({
    first: landed,
    third: landed,
    conflict: { landed: false, conflicts: expect.arrayContaining(job.second.resolution.map(({ path }) => path)) },
    second: landed,
  })
  expect(git('rev-parse', 'HEAD').trim()).toBe(landings.second.commit)
  expect(git('rev-parse', 'HEAD~1').trim()).toBe(landings.third.commit)
  for (const { path, to } of [...job.second.resolution, ...job.third.mend])
    expect(readFileSync(join(cwd, path), 'utf8')).toContain(to)
  const diff = await host.call('read_agent', { agent_id: settlements.third.agent_id, view: 'diff' })
  expect(diff.structured?.text, diff.text).toContain(job.third.mend[0].to.split('\n')[0])

  expect(surroundings()).toEqual(before)
  const namesIn = (folder: string) => (existsSync(folder) ? readdirSync(folder) : [])
  expect(['worktrees', 'clones'].flatMap((kind) => namesIn(join(world.dataDir, kind)))).toEqual([])
  const { pid } = await runningOn(world)
  await expect.poll(() => descendantsOf(pid)).toEqual([])
  await expect.poll(() => namesIn(temp).filter((name) => !programKeeps.test(name))).toEqual([])
  execSync(job.check, { cwd, env, stdio: 'pipe' })
}
