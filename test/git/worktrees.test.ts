import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { gitIn } from '../../src/runtime/git/git.ts'
import { repository, writes } from './repository.ts'
import { calling, plays, refusal } from '../rules/stage.ts'

test("ten children edit one file in ten worktrees, giving ten branches and leaving the parent's tree alone", async () => {
  const s = await repository(
    { 'a.txt': 'base\n' },
    { script: ({ task, results }) => results[0] ?? writes('a.txt', task) },
  )
  const head = s.git('rev-parse', 'HEAD')
  const tasks = Array.from({ length: 10 }, (_, index) => `child ${index}`)

  const runs = await Promise.all(tasks.map((prompt) => s.runtime.start({ prompt, worktree: true })))
  const results = await Promise.all(runs.map(({ result }) => result))

  expect(results.map(({ changed_files, notes }) => [changed_files, notes])).toEqual(
    tasks.map(() => [['a.txt'], undefined]),
  )
  expect(results.map(({ branch }) => s.git('show', `${branch}:a.txt`))).toEqual(tasks)
  expect([s.git('status', '--porcelain'), s.git('rev-parse', 'HEAD'), s.git('branch', '--show-current')]).toEqual([
    '',
    head,
    'main',
  ])
})

test('a worktree is kept across a restart, each settlement commits, and the diff covers them all', async () => {
  const script = plays({
    one: [writes('a.txt', 'one\n')],
    two: [calling('read_file', { path: 'a.txt' }), writes('b.txt', 'two\n')],
  })
  const s = await repository({ 'a.txt': 'base\n' }, { script })
  const { agent_id: id, branch } = await s.run('one', { worktree: true })
  await s.restart()

  expect(await s.ask(id, 'two')).toMatchObject({
    branch,
    changed_files: ['a.txt', 'b.txt'],
    output: expect.stringContaining('one'),
  })
  await s.ask(id, 'no change')
  expect(s.git('rev-list', '--count', `main..${branch}`)).toBe('2')
  expect(await s.diff(id)).toMatch(/-base\n\+one\n.*\+\+\+ b\/b\.txt.*\+two\n/s)

  rmSync(s.worktreeOf(id).path, { recursive: true })
  expect((await s.ask(id, 'two')).output).toContain('one')
})

test('an unchanged worktree is removed with its branch, and comes back on resume', async () => {
  const s = await repository({ 'a.txt': 'base' }, { script: plays({ write: [writes('b.txt', 'x')] }) })

  const { agent_id: id, branch, changed_files } = await s.run('look', { worktree: true })

  expect([branch, changed_files, existsSync(s.worktreeOf(id).path), await s.diff(id)]).toEqual([
    undefined,
    undefined,
    false,
    '',
  ])
  expect([s.git('branch', '--list', 'subagent/*'), s.git('worktree', 'list').split('\n').length]).toEqual(['', 1])
  expect(await s.ask(id, 'write')).toMatchObject({ branch: `subagent/${id}`, changed_files: ['b.txt'] })
})

test("a result says that the worktree lacks the parent's uncommitted work", async () => {
  const s = await repository({ 'a.txt': 'base' })
  s.git('config', 'status.showUntrackedFiles', 'no')
  s.world.write('draft.txt', 'x')

  const { notes } = await s.apart((cwd) => expect(existsSync(join(cwd, 'draft.txt'))).toBe(false))

  expect(notes).toEqual([expect.stringMatching(/starts from the last commit.*uncommitted/)])
})

test('a child of a workspace that is a subfolder works in the same subfolder', async () => {
  const s = await repository({ 'top.txt': '', 'odd\nname/a.txt': 'base' })
  await s.restart({ workspace: join(s.world.workspace, 'odd\nname') })

  const { changed_files } = await s.apart((cwd) => writeFileSync(join(cwd, 'a.txt'), 'new', { flag: 'r+' }))

  expect(changed_files).toEqual(['odd\nname/a.txt'])
})

test("a child's descendants work in its worktree, or in one of their own that starts from its branch", async () => {
  const script = plays({
    share: [calling('subagent', { prompt: 'shared' })],
    split: [calling('subagent', { prompt: 'own', worktree: true })],
    shared: [writes('shared.txt', 'x')],
    own: [writes('own.txt', 'x')],
  })
  const s = await repository({ 'a.txt': '' }, { script })
  const { agent_id: id } = await s.run('share', { worktree: true })

  expect((await s.ask(id, 'split')).changed_files).toEqual(['shared.txt'])
  const [, own] = await s.runtime.listChildren(id)
  expect(s.git('ls-tree', '--name-only', `subagent/${own?.agent_id}`)).toBe('a.txt\nown.txt\nshared.txt')
})

test("a parent is credited with its children's files, but not with those on a child's own branch", async () => {
  const script = plays({
    lead: [calling('subagent', { prompt: 'shared' }), calling('subagent', { prompt: 'own', worktree: true })],
    shared: [writes('shared.txt', 'x')],
    own: [writes('own.txt', 'x')],
  })
  const s = await repository({ 'a.txt': '' }, { script })

  const { changed_files, output } = await s.run('lead')

  expect(output).toMatch(/Branch: subagent.*own\.txt/s)
  expect(changed_files).toEqual(['shared.txt'])
})

test('a worktree without a repository or a commit is refused, and nothing is created', async () => {
  const s = await repository({})
  await expect(s.begin('x', { worktree: true })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'first commit'))
  rmSync(join(s.world.workspace, '.git'), { recursive: true })
  await expect(s.begin('x', { worktree: true })).rejects.toMatchObject(
    refusal('INVALID_ARGUMENT', 'not a git repository'),
  )
  s.expectNothingCreated()
})

test('no hook, monitor, filter, text converter, differ or signer of the repository ever runs outside the sandbox', async () => {
  const s = await repository({
    'a.txt': 'base\n',
    '.gitattributes': '*.txt filter=x diff=x\n*.md filter=y.z\n*.c diff=x\n',
    'b.md': 'base\n',
  })
  const ran = join(s.world.root, 'ran')
  const program = (path: string) => {
    chmodSync(s.world.write(path, `#!/bin/sh\necho "$0" >> ${ran}\n`), 0o755)
    return path
  }
  const hooks = [
    'post-checkout',
    'pre-commit',
    'commit-msg',
    'post-commit',
    'reference-transaction',
    'post-index-change',
    'post-merge',
  ]
  for (const hook of hooks) program(join(s.world.workspace, '.git/hooks', hook))
  const keys = [
    'core.fsmonitor',
    'filter.x.clean',
    'filter.x.smudge',
    'diff.x.textconv',
    'diff.x.command',
    'diff.external',
    'gpg.program',
  ]
  for (const key of [...keys, 'hook.own.command']) s.git('config', key, program(join(s.world.root, key)))
  for (const hook of hooks) s.git('config', '--add', 'hook.own.event', hook)
  for (const key of ['commit.gpgSign', 'filter.x.required']) s.git('config', key, 'true')
  s.git(
    'config',
    'include.path',
    s.world.write('.git/more', `[filter "y.z"]\nprocess = ${program(join(s.world.root, 'included'))}\n`),
  )
  s.world.write('a.txt', 'edit\n')

  const changed = await s.apart((cwd) =>
    ['a.txt', 'b.md', 'c.c'].forEach((name) => writeFileSync(join(cwd, name), 'new\n')),
  )
  await s.apart(() => {})

  expect(changed.changed_files).toEqual(['c.c'])
  expect(changed.notes).toContainEqual(expect.stringMatching(/a\.txt.*b\.md.*filter.*not on the branch/))
  expect(await s.diff(changed.agent_id)).toContain('+new')
  expect((await s.runtime.land(changed.agent_id)).landed).toBe(true)
  expect(existsSync(ran) && readFileSync(ran, 'utf8')).toBe(false)
  s.git('diff', 'a.txt')
  expect(existsSync(ran), 'plain git does run them').toBe(true)
})

test('labels and file names stay text', async () => {
  const s = await repository({ 'a.txt': '' })
  const names = ['$(touch pwned)', '--force', ':(exclude)*', 'line\nbreak', 'q"uote', 'ünï 日本']

  const { branch, changed_files, agent_id } = await s.apart(
    (cwd) => names.forEach((name) => writeFileSync(join(cwd, name), 'x')),
    {
      label: '--amend `touch pwned`\n../../x',
    },
  )

  expect([branch, changed_files]).toEqual([`subagent/${agent_id}`, names])
  expect(s.git('log', '-1', '--format=%B', `${branch}`)).toBe('--amend `touch pwned` ../../x')
})

test.runIf(process.platform === 'linux')('a file whose name is not UTF-8 is committed, not dropped', async () => {
  const s = await repository({ 'a.txt': '' })

  const { branch } = await s.apart((cwd) => writeFileSync(Buffer.from(`${cwd}/caf\xe9`, 'latin1'), 'x'))

  expect(s.git('ls-tree', '--name-only', `${branch}`)).toBe('a.txt\n"caf\\351"')
})

test('deleted files are committed, also where a folder, a file or a link took their place', async () => {
  const s = await repository({ gone: '', 'to-folder': '', 'to-file/a': '', 'to-link/a': '', 'kept/a': '' })

  const { branch, changed_files, notes } = await s.apart((cwd) => {
    for (const name of ['gone', 'to-folder', 'to-file', 'to-link']) rmSync(join(cwd, name), { recursive: true })
    mkdirSync(join(cwd, 'to-folder'))
    for (const name of ['to-folder/a', 'to-file']) writeFileSync(join(cwd, name), 'x')
    symlinkSync('kept', join(cwd, 'to-link'))
  })

  expect(notes).toBeUndefined()
  expect(changed_files).toContain('gone')
  expect(s.git('ls-tree', '-r', '--name-only', `${branch}`).split('\n')).toEqual([
    'kept/a',
    'to-file',
    'to-folder/a',
    'to-link',
  ])
})

test('work that git leaves off the branch keeps the worktree and is named, and by-products do not', async () => {
  const s = await repository({ '.gitignore': 'out/\n' }, { script: plays({ write: [writes('out/report.md', 'x')] }) })

  const ignored = await s.run('write', { worktree: true })
  await s.ask(ignored.agent_id, 'look')
  const nested = await s.apart((cwd) => s.git('init', join(cwd, 'inner')))
  const cached = await s.apart((cwd) => s.world.write(join(cwd, 'out/cache'), 'x'))

  expect(ignored.notes).toEqual([expect.stringContaining('out/report.md is ignored by git')])
  expect(nested.notes).toEqual([expect.stringContaining('inner/ is a repository of its own')])
  expect([ignored, nested, cached].map(({ agent_id }) => existsSync(s.worktreeOf(agent_id).path))).toEqual([
    true,
    true,
    false,
  ])
})

test('a commit that fails says where the work is, and the next settlement commits it', async () => {
  const s = await repository({ 'a.txt': '' })
  let lock = ''

  const { agent_id: id, notes } = await s.apart((cwd) => {
    writeFileSync(join(cwd, 'a.txt'), 'x')
    lock = s.world.write(join(s.git('-C', cwd, 'rev-parse', '--git-dir'), 'index.lock'), '')
  })

  expect(notes).toEqual([expect.stringContaining(`They are in ${s.worktreeOf(id).path}`)])
  rmSync(lock)
  expect((await s.ask(id, 'again')).changed_files).toEqual(['a.txt'])
})

test("a lock that a killed runtime's git has left does not keep the work from being committed", async () => {
  const s = await repository({ 'a.txt': '' })

  const { changed_files } = await s.apart((cwd) => {
    writeFileSync(join(cwd, 'a.txt'), 'x')
    const before = new Date(performance.timeOrigin - 1000)
    utimesSync(s.world.write(join(s.git('-C', cwd, 'rev-parse', '--git-dir'), 'index.lock'), ''), before, before)
  })

  expect(changed_files).toEqual(['a.txt'])
})

test('a folder that is a link in the commit does not lead a child out of its worktree', async () => {
  const s = await repository({})
  const outside = dirname(s.world.write(join(s.world.root, 'outside/file'), ''))
  symlinkSync(outside, join(s.world.workspace, 'sub'))
  s.commit()
  rmSync(join(s.world.workspace, 'sub'))
  s.world.write('sub/deep/file', '')

  const result = await s.run('x', { worktree: true, cwd: 'sub/deep' })

  expect(result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringContaining('symbolic link') })
  expect([existsSync(join(outside, 'deep')), s.puppet.launches]).toEqual([false, []])
})

test('a relative folder on the PATH does not let the repository supply git', async () => {
  const s = await repository({ 'a.txt': 'a' })
  const ran = join(s.world.root, 'ran')
  chmodSync(s.world.write('bin/git', `#!/bin/sh\n: > ${ran}\n`), 0o755)

  const git = await gitIn(s.world.workspace, { ...s.world.env, PATH: `bin:${s.world.env.PATH}` })

  expect(String(await git(['ls-files']))).toBe('a.txt\n')
  expect(existsSync(ran)).toBe(false)
})

test("no child is started in another's worktree, even where the data directory lies in the workspace", async () => {
  const s = await repository({ '.gitignore': 'data' }, { dataDirName: 'work/data' })
  const apart = await s.hold('apart', { worktree: true })
  const other = await s.hold('other')
  const { cwd } = apart.launch.descriptor

  expect((await other.call('subagent', { prompt: 'x', cwd })).text).toMatch(/^UNAUTHORIZED.*data directory/)
  expect((await apart.call('subagent', { prompt: 'x', cwd })).isError).toBe(false)
})

test('a git that ignores our overrides, as old ones do, is not used', async () => {
  const s = await repository({ 'a.txt': 'a' })
  const old = s.world.write(
    join(s.world.root, 'old/git'),
    `#!/bin/sh\nunset GIT_CONFIG_COUNT\nPATH=${s.world.env.PATH} exec git "$@"\n`,
  )
  chmodSync(old, 0o755)

  await expect(gitIn(s.world.workspace, { PATH: dirname(old) })).rejects.toThrow('2.31')
})
