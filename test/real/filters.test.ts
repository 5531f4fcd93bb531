// Real Git LFS and git-crypt, set up in the repository's own configuration.
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { repository, runs, writes } from '../git/repository.ts'
import { plays } from '../rules/stage.ts'

const script = plays({
  work: [
    runs('cat data/old.csv'),
    runs('echo by-child > data/own.csv && git add -A && git commit -qm own && git status --short'),
    writes('data/left.csv', 'left-over\n'),
  ],
})

async function filtered(kind: 'lfs' | 'git-crypt') {
  const s = await repository({ 'a.txt': '' }, { script })
  if (kind === 'lfs') s.git('lfs', 'install', '--local')
  else execFileSync('git-crypt', ['init'], { cwd: s.world.workspace, env: s.world.env })
  s.commit({ '.gitattributes': `data/** filter=${kind} -text\n`, 'data/old.csv': 'pelican\n' })
  return s
}

test.for([
  ['lfs', 'version https://git-lfs'],
  ['git-crypt', '\0GITCRYPT'],
] as const)(
  'with %s a child reads the contents, nothing is committed plain, and it lands as contents',
  async ([kind, stored]) => {
    const s = await filtered(kind)

    const { agent_id, branch, output, notes, changed_files } = await s.run('work', {
      worktree: true,
      check: 'grep -q pelican data/old.csv && grep -q left data/left.csv',
    })

    expect(output).toMatch(/^pelican\n\[No output/)
    expect([notes, changed_files]).toEqual([undefined, ['data/left.csv', 'data/own.csv']])
    for (const name of changed_files ?? [])
      expect(s.git('cat-file', 'blob', `${branch}:${name}`).slice(0, stored.length)).toBe(stored)
    s.commit({ 'data/more.csv': 'more\n' })
    expect(await s.runtime.land(agent_id)).toMatchObject({ landed: true, check: { passed: true } })
    expect([s.read('data/own.csv'), s.read('data/left.csv'), s.git('status', '--porcelain'), s.leftovers()]).toEqual([
      'by-child\n',
      'left-over\n',
      '',
      [],
    ])
  },
)

test('LFS content that the parent lacks is named to both', async () => {
  const s = await filtered('lfs')
  s.world.write('data/old.csv', `${s.git('cat-file', 'blob', 'HEAD:data/old.csv')}\n`)
  rmSync(join(s.world.workspace, '.git/lfs'), { recursive: true })

  const { notes } = await s.apart({})

  expect(notes).toContainEqual(expect.stringMatching(/pointers.*data\/old\.csv.*git lfs pull/))
  expect(s.puppet.launches[0]?.instructions).toContain('pointers')
})

test('our git runs no LFS extension of the repository, and asks no server that a child names', async () => {
  const s = await filtered('lfs')
  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'a'.repeat(64)}\nsize 5\n`
  let requests = 0
  const server = createServer((_, response) => [requests++, response.writeHead(404).end()])
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  const { agent_id } = await s.apart({ '.lfsconfig': `[lfs]\nurl = ${url}\n`, 'data/missing': pointer })
  expect([(await s.runtime.land(agent_id)).landed, requests]).toEqual([true, 0])

  const ran = join(s.world.root, 'ran')
  for (const way of ['clean', 'smudge']) s.git('config', `lfs.extension.x.${way}`, `tee ${ran}`)
  s.world.write('data/old.csv', 'PELICAN\n')
  await s.apart({ 'data/new.csv': 'x' })

  expect(existsSync(ran)).toBe(false)
})
