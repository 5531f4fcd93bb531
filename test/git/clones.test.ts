import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { gitDirectoryOf } from '../../src/runtime/git/layout.ts'
import { isCheckedOut, removeFolders } from '../../src/runtime/git/worktree.ts'
import { temporaryFileFor } from '../../src/runtime/util/temporary-file.ts'
import { intercept, systemError } from '../durability/support.ts'
import { repository, runs, writes } from './repository.ts'
import { calling, plays, refusal } from '../rules/stage.ts'

type Repository = Awaited<ReturnType<typeof repository>>

/** Ends in a conflict, which git reports as a failure. */
const conflicting = (s: Repository, cwd: string, how: string) => expect(() => s.gitAt(cwd, how, 'other')).toThrow()

async function withOtherBranch() {
  const s = await repository({ 'a.txt': 'base\n' })
  s.git('checkout', '-b', 'other')
  s.commit({ 'a.txt': 'theirs\n' })
  s.git('checkout', 'main')
  return s
}

test("a child commits and rebases as the user, our commit takes only the rest, and the diff leaves out the rebase's", async () => {
  const script = plays({
    first: [runs('echo 1 > own.txt && git add -A && git commit -qm "Own words"')],
    'Add the rest\nin detail': [runs('git rebase -q main && echo 2 > rest.txt')],
  })
  const s = await repository({ 'a.txt': '' }, { script })
  s.git('config', 'user.name', 'Ada "L" K')
  s.git('config', 'user.email', 'ada@example.org')
  s.git('config', 'commit.gpgSign', 'true')
  const { agent_id: id, branch } = await s.run('first', { worktree: true })
  s.git('config', '--unset', 'commit.gpgSign')
  s.commit({ 'upstream.txt': 'x' })

  const { changed_files } = await s.ask(id, 'Add the rest\nin detail')

  expect(s.git('log', '--format=%s/%an/%ce', `main..${branch}`).split('\n')).toEqual([
    'Add the rest/Ada "L" K/ada@example.org',
    'Own words/Ada "L" K/ada@example.org',
  ])
  expect(s.git('merge-base', 'main', `${branch}`)).toBe(s.git('rev-parse', 'main'))
  expect(changed_files).toEqual(['own.txt', 'rest.txt'])
  expect(await s.diff(id)).not.toContain('upstream.txt')
})

test("a child's git reaches no other ref, no hook and no configuration", async () => {
  const tries = [
    'git commit -q --allow-empty -m x && git branch -f main && git tag v9',
    'git config core.fsmonitor evil',
    'echo evil > "$(git rev-parse --git-dir)/hooks/pre-commit"',
    'echo /tmp > "$(git rev-parse --git-dir)/commondir"',
    'git push "$(git remote get-url parent)" HEAD:pushed',
  ]
  const s = await repository(
    { 'a.txt': '' },
    { script: plays({ x: tries.map((each) => runs(`${each} && echo worked`)) }) },
  )
  const refs = () =>
    s
      .git('for-each-ref')
      .split('\n')
      .filter((line) => !line.includes('subagent/'))
  const before = refs()

  await s.run('x', { worktree: true })

  expect(s.world.model.requests.at(-1)?.results.map((text) => text.includes('worked'))).toEqual([
    true,
    false,
    false,
    false,
    false,
  ])
  expect(refs()).toEqual(before)
})

test('our commit writes through no link that a child left in its git directory', async () => {
  const s = await repository({ 'a.txt': '' })
  const victim = s.world.write(join(s.world.home, 'victim'), 'whole')

  const { changed_files } = await s.apart((cwd) => {
    s.world.write(join(cwd, 'a.txt'), 'x')
    mkdirSync(join(gitDirectoryOf(cwd), 'logs'), { recursive: true })
    rmSync(join(gitDirectoryOf(cwd), 'logs/HEAD'), { force: true })
    symlinkSync(victim, join(gitDirectoryOf(cwd), 'logs/HEAD'))
  })

  expect([changed_files, readFileSync(victim, 'utf8')]).toEqual([['a.txt'], 'whole'])
})

test('work on a branch that the child made itself reaches its own, unless that would drop commits', async () => {
  const s = await withOtherBranch()

  const moved = await s.apart((cwd) => [s.gitAt(cwd, 'checkout', '-b', 'fix'), s.commit({ 'b.txt': '' }, cwd)])
  const strayed = await s.apart((cwd) => [s.commit({ 'b.txt': '' }, cwd), s.gitAt(cwd, 'checkout', 'other')])

  expect([moved.changed_files, s.git('branch', '--list', 'fix')]).toEqual([['b.txt'], ''])
  expect(strayed).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringContaining('left its branch') })
  expect(existsSync(s.worktreeOf(strayed.agent_id).path)).toBe(true)
})

test.for([
  ['stops in a merge', 'conflict markers in a.txt', (s, cwd) => conflicting(s, cwd, 'merge')],
  ['stops in a rebase', 'middle of a rebase', (s, cwd) => conflicting(s, cwd, 'rebase')],
  ['commits the markers', 'conflict markers in a.txt', (s, cwd) => [conflicting(s, cwd, 'merge'), s.commit({}, cwd)]],
] as const)('a child that %s has not completed, and no marker reaches its branch or lands', async ([, cause, work]) => {
  const s = await withOtherBranch()

  const result = await s.apart((cwd) => [s.commit({ 'a.txt': 'ours\n' }, cwd), work(s, cwd)])

  expect(result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringContaining(cause) })
  expect(s.git('show', `${result.branch}:a.txt`)).not.toContain('<<<')
  expect(await s.runtime.land(result.agent_id)).toMatchObject({ landed: false, reason: expect.stringContaining(cause) })
})

test('a merge whose markers the child has edited away is committed as a merge', async () => {
  const s = await withOtherBranch()

  const { branch, stop_reason } = await s.apart((cwd) => {
    s.commit({ 'a.txt': 'ours\n' }, cwd)
    conflicting(s, cwd, 'merge')
    s.world.write(join(cwd, 'a.txt'), 'both\n')
  })

  expect([stop_reason, s.git('show', `${branch}:a.txt`), s.git('rev-parse', `${branch}^2`)]).toEqual([
    'completed',
    'both',
    s.git('rev-parse', 'other'),
  ])
})

test("a link into the parent's checkout stays off the branch, also if the child commits it", async () => {
  const s = await repository({ '.gitignore': 'node_modules/\nvendor/\n', 'a.txt': '' })
  for (const name of ['node_modules/x/index.js', 'vendor/y']) s.world.write(name, 'mine')

  const { branch, notes } = await s.apart((cwd) => {
    symlinkSync(join(s.world.workspace, 'vendor'), join(cwd, 'vendor'))
    symlinkSync('a.txt', join(cwd, 'alias'))
    s.commit({}, cwd)
    rmSync(join(cwd, 'node_modules'), { recursive: true, force: true })
    symlinkSync(join(s.world.workspace, 'node_modules'), join(cwd, 'node_modules'))
  })
  s.git('merge', `${branch}`)

  expect(s.git('ls-files')).toBe('.gitignore\na.txt\nalias')
  expect([s.read('node_modules/x/index.js'), s.read('vendor/y')]).toEqual(['mine', 'mine'])
  expect(notes).toContainEqual(expect.stringContaining("vendor links into its parent's checkout"))
})

async function withSubmodule() {
  const s = await repository({ 'a.txt': '' })
  const library = join(s.world.root, 'library')
  s.git('init', library)
  s.commit({ 'parse.c': 'inner' }, library)
  s.git('submodule', 'add', library, 'deps/parser')
  s.commit()
  return s
}

test('a worktree has its submodules, and what a child writes in one is kept and named, also past a landing', async () => {
  const s = await withSubmodule()

  const reader = await s.apart((cwd) => expect(readFileSync(join(cwd, 'deps/parser/parse.c'), 'utf8')).toBe('inner'))
  const writer = await s.apart({ 'deps/parser/patch.c': 'work', 'a.txt': 'x' })
  const landing = await s.runtime.land(writer.agent_id)

  expect([reader.branch, reader.notes]).toEqual([undefined, undefined])
  expect(writer.notes).toEqual([expect.stringMatching(/submodule.*deps\/parser\/patch\.c/)])
  expect(landing).toMatchObject({ landed: true, notes: expect.arrayContaining([expect.stringContaining('are kept')]) })
  expect(existsSync(join(s.worktreeOf(writer.agent_id).path, 'deps/parser/patch.c'))).toBe(true)
})

test('a submodule that the parent has not checked out is named to both, and files under it are kept', async () => {
  const s = await withSubmodule()
  s.git('submodule', 'deinit', '--all')

  const { notes } = await s.apart({ 'deps/parser/patch.c': 'work' })

  expect(notes).toEqual([expect.stringContaining('git submodule update --init'), expect.stringContaining('patch.c')])
  expect(s.puppet.launches[0]?.instructions).toContain('deps/parser is empty')
})

test('a submodule that met a full disk is checked out again, and not left empty', async () => {
  const s = await withSubmodule()
  const restore = intercept('writeFileSync', (real, path: string, ...rest) => {
    if (!String(path).endsWith('deps/parser/.git/HEAD')) return real(path, ...rest)
    restore()
    throw systemError('ENOSPC')
  })

  const { notes, changed_files } = await s.apart((cwd) =>
    s.world.write(join(cwd, 'copy.c'), readFileSync(join(cwd, 'deps/parser/parse.c'))),
  )

  expect([notes, changed_files]).toEqual([undefined, ['copy.c']])
})

test("a child whose cwd is a submodule works and lands in that one's repository", async () => {
  const s = await withSubmodule()
  s.git('-C', 'deps/parser', 'config', 'extensions.worktreeConfig', 'true')

  const { agent_id } = await s.apart(
    (cwd) => [expect(s.gitAt(cwd, 'status', '--short')).toBe(''), s.world.write(join(cwd, 'parse.c'), 'new')],
    { cwd: 'deps/parser' },
  )

  expect([(await s.runtime.land(agent_id)).landed, s.read('deps/parser/parse.c')]).toEqual([true, 'new'])
})

test("a repository's own filter runs in the sandbox, so its files are read and stored as the user's git would", async () => {
  const script = plays({ x: [calling('read_file', { path: 'private/old' }), writes('private/new', 'plain')] })
  const s = await repository({ '.gitattributes': 'private/** filter=scramble\n' }, { script })
  for (const way of ['clean', 'smudge']) s.git('config', `filter.scramble.${way}`, 'tr a-z n-za-m')
  s.commit({ 'private/old': 'secret' })

  const { agent_id, branch, output, changed_files } = await s.run('x', { worktree: true })

  expect([output, changed_files]).toEqual([expect.stringContaining('secret'), ['private/new']])
  expect(s.git('cat-file', 'blob', `${branch}:private/new`)).toBe('cynva')
  expect(await s.runtime.land(agent_id)).toMatchObject({ landed: false, reason: expect.stringContaining('"scramble"') })
})

test('a file for a filter that cannot run is never committed unfiltered', async () => {
  const s = await repository({ '.gitattributes': 'private/** filter=git-crypt\n' })

  const { changed_files, notes } = await s.apart({ 'private/new': 'plain', 'a.txt': '' })

  expect([changed_files, notes]).toEqual([
    ['a.txt'],
    [expect.stringMatching(/private\/new.*"git-crypt".*not on the branch/)],
  ])
})

test('worktree.setup runs once, in the sandbox, and nothing that it leaves is committed', async () => {
  const s = await repository({ 'lock.txt': 'base' })
  const outside = join(s.world.root, 'outside')
  s.setSettings({ worktree: { setup: `mkdir built; echo x >> built/out; echo new > lock.txt; touch ${outside}` } })

  const { agent_id: id, changed_files, notes } = await s.apart((cwd) => s.commit({ 'a.txt': '' }, cwd))
  await s.ask(id, 'again')

  expect([changed_files, existsSync(outside)]).toEqual([['a.txt'], false])
  expect(readFileSync(join(s.worktreeOf(id).path, 'built/out'), 'utf8')).toBe('x\n')
  expect(notes).toEqual([
    expect.stringMatching(/worktree\.setup.*failed.*outside/s),
    expect.stringContaining('lock.txt'),
  ])
  expect(s.puppet.launches[0]?.instructions).toContain('worktree.setup')
})

test("the user can check a child's branch out and commit to it, and the child goes on from there", async () => {
  const s = await repository({ 'a.txt': '' }, { script: plays({ one: [writes('one', '')], two: [writes('two', '')] }) })
  const { agent_id: id, branch } = await s.run('one', { worktree: true })
  s.git('checkout', `${branch}`)
  s.commit({ mine: '' })

  expect((await s.ask(id, 'two')).changed_files).toEqual(['mine', 'one', 'two'])
  expect([s.git('status', '--porcelain'), s.read('two')]).toEqual(['', ''])
  await expect(s.runtime.land(id)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'checked out'))
})

test("base starts from a ref or from another child's work, finished or not, and only the new child's work is its own", async () => {
  const s = await withOtherBranch()
  const has = (name: string, text: string) => (cwd: string) => expect(readFileSync(join(cwd, name), 'utf8')).toBe(text)
  const done = await s.apart({ 'b.txt': 'done' })
  const running = await s.hold('running', { worktree: true })
  s.world.write(join(running.launch.descriptor.cwd, 'c.txt'), 'so far')

  await s.apart(has('a.txt', 'theirs\n'), { base: 'other', worktree: undefined })
  const reviewer = await s.apart(has('b.txt', 'done'), { base: done.agent_id })
  const follower = await s.apart((cwd) => [has('c.txt', 'so far')(cwd), s.world.write(join(cwd, 'd.txt'), '')], {
    base: running.id,
  })

  expect([reviewer.branch, follower.changed_files]).toEqual([undefined, ['d.txt']])
  expect(s.gitAt(running.launch.descriptor.cwd, 'status', '--short')).toBe('?? c.txt')
})

test("a fork with a worktree starts from its source's work", async () => {
  const s = await repository(
    { 'a.txt': '' },
    { script: plays({ one: [writes('b.txt', 'pelican')], two: [calling('read_file', { path: 'b.txt' })] }) },
  )
  const { agent_id } = await s.run('one', { worktree: true })

  expect((await s.run('two', { forkFrom: agent_id, worktree: true })).output).toContain('pelican')
})

test('a base that is no commit and no work is refused by name', async () => {
  const s = await repository({ 'a.txt': '' })
  for (const base of ['nope', '--all', 'HEAD:a.txt'])
    await expect(s.begin('x', { base })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', `base "${base}"`))
  await expect(s.begin('x', { base: 'sa_0' })).rejects.toMatchObject(refusal('UNKNOWN_AGENT', 'sa_0'))
  await expect(s.begin('x', { base: 'main', worktree: false })).rejects.toMatchObject(
    refusal('INVALID_ARGUMENT', 'base needs'),
  )
  s.expectNothingCreated()

  const { agent_id } = await s.run('in place')
  await expect(s.begin('x', { base: agent_id })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'no worktree'))
})

test('a diff shows renames, deletions and modes, counts a file that is too large to show, and applies', async () => {
  const s = await repository({ 'old.txt': 'one\ntwo\nthree\n', 'gone.txt': 'x\n', 'run.sh': '', 'z.txt': 'a\n' })
  const child = await s.hold('x', { worktree: true })
  const { cwd } = child.launch.descriptor
  s.gitAt(cwd, 'mv', 'old.txt', 'new.txt')
  s.commit({ 'big.txt': 'line\n'.repeat(60_000) }, cwd)
  rmSync(join(cwd, 'gone.txt'))
  chmodSync(join(cwd, 'run.sh'), 0o755)
  s.world.write(join(cwd, 'z.txt'), 'b\nc\n')

  const running = await s.diff(child.id)
  child.finish()
  await s.settled(child.id)

  expect(running.split('\n').slice(0, 5)).toEqual([
    'added big.txt (+60000 -0, too large to show)',
    'deleted gone.txt (+0 -1)',
    'renamed old.txt -> new.txt (+0 -0)',
    'modified run.sh (+0 -0, mode 100644 -> 100755)',
    'modified z.txt (+2 -1)',
  ])
  expect(await s.diff(child.id)).toBe(running)
  s.git('apply', s.world.write(join(s.world.root, 'patch'), running))
  expect([s.read('new.txt'), s.read('z.txt')]).toEqual(['one\ntwo\nthree\n', 'b\nc\n'])
})

test('a diff stays whole after the user has merged the branch by hand', async () => {
  const s = await repository({ 'a.txt': '' })
  const { agent_id: id, branch } = await s.apart({ 'b.txt': 'x' })

  s.git('merge', `${branch}`)

  expect([await s.diff(id), (await s.ask(id, 'more')).changed_files]).toEqual([
    expect.stringContaining('added b.txt'),
    ['b.txt'],
  ])
})

test.for([
  ['shallow clone', ['--depth=1']],
  ['sparse, partial clone', ['--sparse', '--filter=blob:none']],
] as const)('a child of a %s lands', async ([, flags]) => {
  const s = await repository({ 'a.txt': '1', 'far/b.txt': '1' })
  s.commit({ 'a.txt': '2' })
  s.git('config', 'uploadpack.allowFilter', 'true')
  const workspace = join(s.world.root, 'clone')
  s.git('clone', ...flags, `file://${s.world.workspace}`, workspace)
  await s.restart({ workspace })
  const { agent_id, changed_files } = await s.apart({ 'a.txt': '3' })
  s.commit({ 'c.txt': '' }, workspace)

  expect([changed_files, await s.runtime.land(agent_id)]).toMatchObject([['a.txt'], { landed: true }])
  expect(s.gitAt(workspace, 'ls-tree', '-r', '--name-only', 'HEAD')).toBe('a.txt\nc.txt\nfar/b.txt')
})

test('markers that a rebase carried past its conflict are found, and a fixture that has them on purpose is not', async () => {
  const s = await withOtherBranch()
  const markers = '<<<<<<< a\n=======\n>>>>>>> b\n'

  const fixture = await s.apart({ 'fixture.txt': markers })
  const careless = await s.apart((cwd) => {
    for (const files of [{ 'a.txt': 'ours\n' }, { 'b.txt': '' }]) s.commit(files, cwd)
    conflicting(s, cwd, 'rebase')
    s.gitAt(cwd, 'add', '-A')
    s.gitAt(cwd, '-c', 'core.editor=true', 'rebase', '--continue')
  })

  expect([fixture.stop_reason, careless.diagnostic]).toEqual(['completed', expect.stringContaining('markers in a.txt')])
})

test('a stash and a side branch keep the worktree and are named, and a link does not replace a tracked file', async () => {
  const s = await repository({ 'a.txt': 'base' })

  const { notes, changed_files } = await s.apart((cwd) => {
    s.gitAt(cwd, 'checkout', '-b', 'fix')
    s.commit({ 'b.txt': '' }, cwd)
    s.gitAt(cwd, 'checkout', '-')
    s.world.write(join(cwd, 'a.txt'), 'stashed')
    s.gitAt(cwd, 'stash')
    rmSync(join(cwd, 'a.txt'))
    symlinkSync(join(s.world.workspace, 'a.txt'), join(cwd, 'a.txt'))
  })

  expect([changed_files, notes]).toEqual([
    undefined,
    [expect.stringContaining('work on fix, stash'), expect.stringContaining('a.txt links')],
  ])
})

test("a follow-up sees the user's refs as they are now, and keeps the child's own", async () => {
  const s = await withOtherBranch()
  const { agent_id: id } = await s.apart((cwd) => [
    s.commit({ 'b.txt': '' }, cwd),
    s.gitAt(cwd, 'branch', 'mine', s.gitAt(cwd, 'commit-tree', '-m', 'x', 'HEAD^{tree}')),
  ])
  s.git('branch', '-D', 'other')
  s.git('branch', 'other/below')
  s.git('update-ref', 'refs/remotes/origin/main', 'main')
  s.git('reflog', 'expire', '--expire=now', '--all')
  s.git('gc', '--prune=now')

  await s.ask(id, 'again')

  expect(s.gitAt(s.worktreeOf(id).path, 'for-each-ref', '--format=%(refname:short) %(objecttype)').split('\n')).toEqual(
    ['main', 'mine', 'other/below', `subagent/${id}`, 'origin/main'].map((name) => `${name} commit`),
  )
})

test("a child's commit after a rebase keeps the user's newer submodule, which its next turn has", async () => {
  const s = await withSubmodule()
  const { agent_id: id, changed_files } = await s.apart((cwd) => {
    s.commit({ 'parse.c': 'newer' }, join(s.world.workspace, 'deps/parser'))
    s.commit()
    s.gitAt(cwd, 'fetch', 'parent')
    s.gitAt(cwd, 'rebase', 'main')
    s.commit({ 'a.txt': 'x' }, cwd)
  })

  expect([changed_files, (await s.ask(id, 'again')).notes]).toEqual([['a.txt'], undefined])
  expect(readFileSync(join(s.worktreeOf(id).path, 'deps/parser/parse.c'), 'utf8')).toBe('newer')
})

test("what the user's git ignores in this folder, and what a check leaves, is not committed, but a tracked kind of by-product is", async () => {
  const s = await repository({ 'fixtures/node_modules/a': '' })
  const included = s.world.write(
    join(s.world.home, 'work.config'),
    `[core]\nexcludesFile = ${s.world.write(join(s.world.home, 'ignore'), '*.secret')}`,
  )
  s.git('config', '--global', `includeIf.gitdir:${s.world.workspace}/.path`, included)

  const { changed_files } = await s.apart(
    { 'fixtures/node_modules/b': '', 'x.secret': '', '__pycache__/c': '' },
    { check: 'touch junit.xml' },
  )

  expect(changed_files).toEqual(['fixtures/node_modules/b'])
})

test('the temporary file of a write that a crash cut off is not committed', async () => {
  const s = await repository({ 'a.txt': '' })

  const { changed_files } = await s.apart({ 'work/b.txt': '', [temporaryFileFor('work/c.txt')]: 'half' })

  expect(changed_files).toEqual(['work/b.txt'])
})

test('no file of a repository passes for the record of one of our clones', async () => {
  const s = await withSubmodule()
  const elsewhere = join(s.world.root, 'library/.git')
  const record = { repository: elsewhere, origin: '/', lfs: '/', isReady: true, published: [], provided: [], notes: [] }
  s.world.write('clones/parser/clone.json', JSON.stringify(record))

  const { agent_id } = await s.apart({ 'parse.c': 'new' }, { cwd: 'deps/parser' })

  expect([s.gitAt(elsewhere, 'branch', '--list', 'subagent/*'), (await s.runtime.land(agent_id)).landed]).toEqual([
    '',
    true,
  ])
})

test('a check in a worktree finds no placeholder file that a formatter would read', async () => {
  const s = await repository({ 'a.txt': '' })

  const { check } = await s.apart({}, { check: 'find . -type f -size +0 ! -name .git' })

  expect(check).toMatchObject({ passed: true, output: expect.not.stringContaining('./') })
})

test('a clone can be removed from a full disk', async () => {
  const s = await repository({ a: 'first' })
  const worktree = s.worktreeOf((await s.apart({ a: 'second' })).agent_id)
  const restore = intercept('writeFileSync', () => {
    throw systemError('ENOSPC')
  })

  const removal = removeFolders(worktree)
  expect(isCheckedOut(worktree)).toBe(false)
  await removal.finally(restore)

  expect(s.leftovers()).toEqual([expect.stringContaining(worktree.branch)])
})
