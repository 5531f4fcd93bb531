import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { sandboxTest } from '../shell/child.ts'
import { createRepository, writing } from '../support/repository.ts'
import { createWorld } from '../support/world.ts'

async function inRepository() {
  const world = await createWorld({ script: writing })
  const git = createRepository(world)
  const runtime = await world.runtime()
  const branched = async (prompt: string) => {
    const { id } = await runtime.startContinuable({ prompt, worktree: true })
    await runtime.wait([id])
    return id
  }
  return { world, git, runtime, branched }
}

sandboxTest("run takes a check and another agent's work as its base, and land merges the result", async () => {
  const { world, git, branched } = await inRepository()
  const base = (await branched('write b.txt pelican')).slice(0, 8)

  const ran = await world.cli(['run', 'write c.txt heron', '--base', base, '--check', 'cat b.txt c.txt'])
  const [, id = ''] = /"subagent-mcp land (sa_\w+)"/.exec(ran.stderr) ?? []
  const landed = await world.cli(['land', id.slice(3, 9), '--how', 'squash', '-m', 'Add birds'])

  expect(ran).toMatchObject({ code: 0, stdout: 'Wrote c.txt.\n' })
  expect(ran.stderr).toMatch(/passes its check heron.*Check passed:\n.*> pelican\n> heron/s)
  expect(landed.code, landed.stderr).toBe(0)
  expect(landed.stdout).toContain(`${id}: Landed on "main" as ${git('rev-parse', 'HEAD')}.`)
  expect(git('log', '-1', '--format=%s')).toBe('Add birds')
  expect(readFileSync(join(world.workspace, 'b.txt'), 'utf8')).toBe('pelican\n')
})

test('land exits 1 for a conflict, as wait then does, and 0 for a discard', async () => {
  const { world, git, branched } = await inRepository()
  const id = await branched('write a.txt theirs')
  world.write('a.txt', 'ours\n')
  git('commit', '-qam', 'Ours')

  const failed = await world.cli(['land', id, '--json'])
  const waited = await world.cli(['wait', id])
  const discarded = await world.cli(['land', id, '--how', 'discard'])

  expect([failed.code, waited.code, discarded.code]).toEqual([1, 1, 0])
  expect(JSON.parse(failed.stdout)).toMatchObject({ agent_id: id, landed: false, conflicts: ['a.txt'] })
  expect(discarded.stdout).toBe(`${id}: Discarded.\n`)
})

test('prune takes an agent that was squashed, keeps one that was not landed, and rm --force leaves no clone', async () => {
  const { world, git, runtime, branched } = await inRepository()
  const [landed, kept] = [await branched('write b.txt pelican'), await branched('write c.txt heron')]
  await runtime.land(landed, { how: 'squash' })

  const pruned = await world.cli(['prune', '--older-than', '0', '--json'])
  await world.cli(['rm', kept, '--force'])

  expect(JSON.parse(pruned.stdout)).toMatchObject({ removed: [landed], kept: [{ agent_id: kept }] })
  expect(['worktrees', 'clones'].flatMap((kind) => readdirSync(join(world.dataDir, kind)))).toEqual([])
  expect(git('for-each-ref', '--format=%(refname)')).toBe('refs/heads/main')
})
