import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { mergeOnce } from '../../src/runtime/git/merge.ts'
import { inWorktree } from '../../src/runtime/git/worktree.ts'
import { gate } from '../support/gate.ts'
import { repository, writes } from './repository.ts'
import { calling, plays, refusal } from '../rules/stage.ts'

type Repository = Awaited<ReturnType<typeof repository>>

/** A check that passes in a child's worktree, and on a merged result waits until the test lets it go. */
function gatedCheck(s: Repository) {
  const open = join(s.world.root, 'open')
  const waiting = () =>
    readdirSync(join(s.world.dataDir, 'worktrees')).filter((name) =>
      existsSync(join(s.world.dataDir, 'worktrees', name, 'waiting')),
    )
  return {
    check: `[[ $PWD != *-landing ]] || { touch waiting; until [ -e ${open} ]; do sleep 0.02; done; }`,
    waiting,
    reached: () => expect.poll(waiting, { timeout: 20_000 }).toHaveLength(1),
    open: () => writeFileSync(open, ''),
  }
}

test('a project with a file named HEAD lands like any other', async () => {
  const s = await repository({ HEAD: 'base\n' })
  const children = [await s.apart({ HEAD: 'new\n' }), await s.apart({ 'b.txt': 'b' })]

  for (const { agent_id } of children) expect(await s.runtime.land(agent_id)).toMatchObject({ landed: true })

  expect([s.read('HEAD'), s.read('b.txt')]).toEqual(['new\n', 'b'])
})

test("a landing moves the parent's branch and files, keeps its other edits, and leaves only the diff", async () => {
  const s = await repository({ 'a.txt': 'base\n', 'mine.txt': 'base', 'staged.txt': 'base' })
  const [first, second] = [
    await s.apart({ 'a.txt': 'new\n' }),
    await s.apart({ 'b.txt': 'b' }, { check: 'test -f b.txt' }),
  ]
  for (const name of ['mine.txt', 'staged.txt', 'draft.txt']) s.world.write(name, 'edit')
  s.git('add', 'staged.txt')
  const status = s.git('status', '--porcelain')

  const outcomes = [await s.runtime.land(first.agent_id), await s.runtime.land(second.agent_id)]

  expect(outcomes).toMatchObject([
    { landed: true, commit: s.git('rev-parse', 'main^'), into: 'main' },
    { landed: true, commit: s.git('rev-parse', 'main'), check: { passed: true } },
  ])
  expect([s.read('a.txt'), s.read('b.txt'), s.git('status', '--porcelain'), s.leftovers()]).toEqual([
    'new\n',
    'b',
    status,
    [],
  ])
  expect(await s.diff(first.agent_id)).toContain('-base\n+new\n')
  await expect(s.runtime.land(first.agent_id)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'has landed'))
})

test('a squash is one commit, and a message names the commit of either kind', async () => {
  const s = await repository({ 'a.txt': '' })
  const twice = (name: string) =>
    s.apart((cwd) => [s.commit({ [name]: '1' }, cwd, 'One'), s.commit({ [name]: '2' }, cwd, 'Two')], { label: 'Label' })
  const last = () => [s.git('log', '-1', '--format=%B'), s.git('log', '-1', '--format=%p').split(' ').length]

  await s.runtime.land((await twice('b')).agent_id, { how: 'squash' })
  expect(last()).toEqual(['Label\n\n* One\n* Two', 1])
  await s.runtime.land((await twice('c')).agent_id, { how: 'squash', message: '--amend $(x)\n\n# kept' })
  expect(last()).toEqual(['--amend $(x)\n\n# kept', 1])
  await s.runtime.land((await twice('d')).agent_id, { message: 'Mine' })
  expect(last()).toEqual(['Mine', 2])
})

test('a discard deletes the work, and its diff outlives its commits', async () => {
  const s = await repository({ 'a.txt': '' })
  const before = s.state()
  const { agent_id: id } = await s.apart({ 'b.txt': 'pelican' })

  expect(await s.runtime.land(id, { how: 'discard' })).toMatchObject({ landed: false, discarded: true })
  s.git('gc', '--prune=now')

  expect([s.state(), s.leftovers(), await s.diff(id)]).toEqual([before, [], expect.stringContaining('+pelican')])
  await expect(s.begin('x', { base: id })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'discarded'))
})

test("a landed child keeps its answer, and goes on from the parent's commit", async () => {
  const s = await repository({ 'a.txt': '' }, { script: plays({ one: [writes('one', '')], two: [writes('two', '')] }) })
  const { agent_id: id, output } = await s.run('one', { worktree: true })
  s.commit({ upstream: '' })
  await s.runtime.land(id, { how: 'squash' })
  expect(s.logged(id, 'settled').at(-1)?.notice).toMatchObject({ output, stop_reason: 'completed' })

  const { changed_files, branch } = await s.ask(id, 'two')

  expect([changed_files, s.git('rev-parse', `${branch}^`)]).toEqual([['two'], s.git('rev-parse', 'main')])
  expect(await s.diff(id)).toMatch(/^added two .*\n\n/)
})

test('a conflict, or a check that fails only on the merged result, is named and changes nothing', async () => {
  const s = await repository({ 'a.txt': 'base\n' })
  const clashing = await s.apart({ 'a.txt': 'child\n' })
  const failing = await s.apart({ 'b.txt': '' }, { check: 'cat a.txt; grep -q base a.txt' })
  s.commit({ 'a.txt': 'parent\n' })
  const before = [s.state(), s.leftovers(), s.git('for-each-ref')]

  expect(await s.runtime.land(clashing.agent_id)).toMatchObject({
    landed: false,
    conflicts: ['a.txt'],
    reason: expect.stringContaining('resolve'),
  })
  expect(await s.runtime.land(failing.agent_id)).toMatchObject({
    landed: false,
    check: { passed: false, output: expect.stringContaining('parent') },
  })
  expect([s.state(), s.leftovers(), s.git('for-each-ref')]).toEqual(before)
})

test('with resolve, children with no shell mend their conflicts one after another, and all land', async () => {
  const script = ({ task, input, results }) => {
    if (!input.startsWith('[subagent-landing]')) return results.length > 0 ? 'done' : writes('a.txt', `${task}\n`)
    const names = [...new Set<string>(results[0]?.match(/child-\d/g))].sort()
    return (
      [calling('read_file', { path: 'a.txt' }), writes('a.txt', `${names.join(' ')}\n`)][results.length] ?? 'mended'
    )
  }
  const s = await repository({ 'a.txt': 'base\n' }, { script, settings: { limits: { maxCheckRounds: 1 } } })
  const children = await Promise.all(
    [1, 2, 3].map((n) => s.run(`child-${n}`, { worktree: true, denyTools: ['shell'] })),
  )

  const outcomes = await Promise.all(children.map(({ agent_id }) => s.runtime.land(agent_id, { resolve: true })))

  expect(outcomes.map(({ landed }) => landed)).toEqual([true, true, true])
  expect(s.git('rev-list', '--first-parent', 'main').split('\n')).toEqual(
    expect.arrayContaining(outcomes.map(({ commit }) => commit)),
  )
  expect([s.read('a.txt'), s.git('status', '--porcelain'), s.leftovers()]).toEqual([
    'child-1 child-2 child-3\n',
    '',
    [],
  ])
})

test('with resolve, a check that fails on the merged result goes to the child with the merge in its worktree', async () => {
  const script = ({ input, results }) =>
    results.length > 0 ? 'done' : writes('copy', input.startsWith('[subagent-landing]') ? 'v2' : 'v1')
  const s = await repository({ original: 'v1' }, { script })
  const { agent_id } = await s.run('x', { worktree: true, check: 'cmp original copy' })
  s.commit({ original: 'v2' })

  expect(await s.runtime.land(agent_id, { resolve: true })).toMatchObject({
    landed: true,
    check: { passed: true, rounds: 2 },
  })
  expect(s.read('copy')).toBe('v2')
})

test('a child that does not mend its conflict lands nothing', async () => {
  const s = await repository({ 'a.txt': 'base\n' })
  const { agent_id } = await s.apart({ 'a.txt': 'child\n' })
  s.commit({ 'a.txt': 'parent\n' })
  const before = s.state()

  const outcome = await s.runtime.land(agent_id, { resolve: true })

  expect(outcome).toMatchObject({
    landed: false,
    conflicts: ['a.txt'],
    reason: expect.stringContaining('conflict markers'),
  })
  expect(s.state()).toEqual(before)
})

test.for(['edited', 'staged', 'deleted', 'untracked', 'ignored', 'folder/below'])(
  "a landing never overwrites the parent's %s file",
  async (name) => {
    const s = await repository({ edited: '', staged: '', deleted: '', 'z.txt': '' })
    const { agent_id } = await s.apart({ [name]: 'child', 'z.txt': 'child' })
    s.world.write('.git/info/exclude', 'ignored\nfolder\n')
    if (name === 'deleted') rmSync(join(s.world.workspace, name))
    else s.world.write(name.replace('/below', ''), 'mine')
    if (name === 'staged') s.git('add', name)
    const before = s.state()

    expect(await s.runtime.land(agent_id)).toMatchObject({
      landed: false,
      reason: expect.stringContaining(name.replace('/below', '')),
    })
    expect(s.state()).toEqual(before)
    if (name !== 'deleted') expect(s.read(name.replace('/below', ''))).toBe('mine')
  },
)

test.for(['.mcp.json', 'deep/.claude/settings.json', 'bare/HEAD'])(
  'a branch that changes %s does not land, even with full access',
  async (name) => {
    const s = await repository({ 'a.txt': '' }, { settings: { sandbox: 'full-access' } })
    const before = s.state()
    const { agent_id } = await s.apart({ [name]: 'x', 'bare/objects/x': '', 'bare/refs/x': '' })

    expect(await s.runtime.land(agent_id)).toMatchObject({
      landed: false,
      reason: expect.stringMatching(new RegExp(`${name}.*protected`)),
    })
    expect(s.state()).toEqual(before)
  },
)

test('landings of one repository queue, and one whose parent moved during its check is merged and checked again', async () => {
  const s = await repository({ 'a.txt': '' })
  const gate = gatedCheck(s)
  const children = [
    await s.apart({ one: '' }, { check: gate.check }),
    await s.apart({ two: '' }, { check: gate.check }),
  ]

  const landings = children.map(({ agent_id }) => s.runtime.land(agent_id))
  await gate.reached()
  s.commit({ mine: '' })
  expect(gate.waiting()).toHaveLength(1)
  await expect(s.runtime.land(children[0]!.agent_id)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'being landed'))
  gate.open()

  expect(await Promise.all(landings)).toMatchObject([{ landed: true }, { landed: true }])
  expect([s.git('ls-files'), s.git('status', '--porcelain')]).toEqual(['a.txt\nmine\none\ntwo', ''])
})

test('an edit that the user makes during the check is not overwritten, and an interrupt stops a landing', async () => {
  const s = await repository({ 'a.txt': '' })
  const gate = gatedCheck(s)
  const { agent_id: id } = await s.apart({ 'a.txt': 'child' }, { check: gate.check })

  const stopped = s.runtime.land(id)
  await gate.reached()
  await s.runtime.interrupt(id)
  expect(await stopped).toMatchObject({ landed: false, reason: expect.stringContaining('stopped') })

  const late = s.runtime.land(id)
  await gate.reached()
  s.world.write('a.txt', 'mine')
  gate.open()
  expect([await late, s.read('a.txt')]).toMatchObject([{ landed: false, conflicts: ['a.txt'] }, 'mine'])
})

test('a landing that cannot be done is refused by name', async () => {
  const s = await repository({ 'a.txt': '' })
  const refused = (id: string, options: object, code: string, word: string) =>
    expect(s.runtime.land(id, options)).rejects.toMatchObject(refusal(code, word))
  const { agent_id: id } = await s.apart({ 'b.txt': '' })

  await refused((await s.hold('busy', { worktree: true })).id, {}, 'INVALID_ARGUMENT', 'is running')
  await refused((await s.run('in place')).agent_id, {}, 'INVALID_ARGUMENT', 'no worktree')
  await refused((await s.apart({})).agent_id, {}, 'INVALID_ARGUMENT', 'changed nothing')
  await refused(id, { how: 'discard', message: 'x' }, 'INVALID_ARGUMENT', 'Leave out message')
  s.setSettings({ sandbox: 'read-only' })
  await refused(id, {}, 'UNAUTHORIZED', 'read-only')
  await refused(id, { how: 'discard' }, 'UNAUTHORIZED', 'read-only')
})

test("a child lands its own child's branch in its worktree, beside its uncommitted work, and not in the user's checkout", async () => {
  const script = (request) => {
    const id = /sa_\w+/.exec(request.results[1] ?? '')?.[0]
    const lead = [
      writes('lead.txt', ''),
      calling('subagent', { prompt: 'help', worktree: true }),
      calling('land_agent', { agent_id: id }),
    ]
    return plays({ lead, help: [writes('help.txt', '')] })(request)
  }
  const s = await repository({ 'a.txt': '' }, { script })

  const { agent_id, changed_files } = await s.run('lead', { worktree: true })

  expect([changed_files, s.git('ls-files')]).toEqual([['help.txt', 'lead.txt'], 'a.txt'])
  await s.runtime.land(agent_id)
  expect([s.git('ls-files'), s.leftovers()]).toEqual(['a.txt\nhelp.txt\nlead.txt', []])
})

test('an agent lands nothing outside the folder in which it may write, or without a tool that writes', async () => {
  const s = await repository({ 'top.txt': '', 'sub/a.txt': '' })
  async function landingBy(name: string, more: object) {
    const lead = await s.hold(name, more)
    const { agent_id } = await lead.call('subagent', {
      prompt: `hold for ${name}`,
      worktree: true,
      run_in_background: true,
    })
    const helper = await s.puppet.held(`hold for ${name}`)
    s.world.write(join(s.worktreeOf(agent_id).path, 'top.txt'), 'x')
    helper.finish()
    await lead.call('wait_agent')
    return s.runtime.land(agent_id, { parent: lead.id })
  }

  expect(await landingBy('narrow', { cwd: 'sub' })).toMatchObject({
    landed: false,
    reason: expect.stringMatching(/top\.txt.*outside/),
  })
  await expect(landingBy('filtered', { tools: ['subagent', 'wait_agent', 'land_agent'] })).rejects.toMatchObject(
    refusal('UNAUTHORIZED', 'no tool that writes'),
  )
})

/** Lands a child, then puts the log back to where the landing had started, as a crash there would leave it. */
async function cutOffLanding(s: Repository, undo: (from: string) => void) {
  const from = s.git('rev-parse', 'HEAD')
  const { agent_id: id, branch } = await s.apart({ 'a.txt': 'new', 'b.txt': 'new', 'added.txt': 'new' })
  const { commit } = await s.runtime.land(id)
  await s.runtime.close()
  const log = s.world.logOf(id)
  const lines = readFileSync(log, 'utf8').split('\n')
  writeFileSync(log, lines.slice(0, lines.findIndex((line) => line.includes('"landing-started"')) + 1).join('\n'))
  appendFileSync(log, '\n')
  writeFileSync(join(s.world.dataDir, 'open', `${basename(dirname(dirname(log)))}.${id}`), '')
  s.git('branch', `${branch}`, `${commit}`)
  undo(from)
  await s.restart()
  await s.settled(id)
  expect(s.logged(id, 'landing-ended')).toHaveLength(1)
  return s.logged(id, 'landing-ended')[0]!.outcome
}

test('after a crash, a landing whose branch had moved has happened, and is cleared away', async () => {
  const s = await repository({ 'a.txt': 'old', 'b.txt': 'old' })

  expect(await cutOffLanding(s, () => {})).toMatchObject({ landed: true })
  expect([s.read('a.txt'), s.git('status', '--porcelain'), s.leftovers()]).toEqual(['new', '', []])
})

test("after a crash half way through the files, they are taken back, but for the user's own edit", async () => {
  const s = await repository({ 'a.txt': 'old', 'b.txt': 'old' })

  const outcome = await cutOffLanding(s, (from) => {
    s.git('reset', '--mixed', from)
    s.world.write('b.txt', 'mine')
  })

  expect([outcome.landed, s.git('status', '--porcelain'), s.read('b.txt')]).toEqual([false, 'M b.txt', 'mine'])
})

test("a landing waits for another git's lock on the index, as an editor's", async () => {
  const s = await repository({ 'a.txt': '' })
  const { agent_id: id } = await s.apart({ 'a.txt': 'new' })
  const lock = s.world.write('.git/index.lock', '')

  const landing = s.runtime.land(id)
  // Git writes this before it asks for the lock.
  await expect.poll(() => existsSync(join(s.world.workspace, '.git/ORIG_HEAD'))).toBe(true)
  rmSync(lock)

  expect([(await landing).landed, s.read('a.txt')]).toEqual([true, 'new'])
})

test('a merged result is checked with the dependencies of the side that changed them', async () => {
  const s = await repository({ '.gitignore': 'node_modules\n', 'package.json': '{}', 'uses.txt': 'old' })
  s.world.write('node_modules/old/index.js', '')
  const check = 'test -d node_modules/$(cat uses.txt)'
  const adding = (name: string) => ({
    'package.json': `{"name":"${name}"}`,
    'uses.txt': name,
    [`node_modules/${name}/index.js`]: '',
  })
  const bystander = await s.apart({ 'b.txt': '' }, { check })
  s.commit(adding('parents'))
  const installer = await s.apart(adding('childs'), { check })

  expect(await s.runtime.land(bystander.agent_id)).toMatchObject({ landed: true })
  expect(await s.runtime.land(installer.agent_id)).toMatchObject({
    landed: true,
    notes: [expect.stringContaining('installs nothing')],
  })
})

test('a linked worktree, as release 0.1.0 stored it, goes on, mends a conflict and lands', async () => {
  const script = ({ input, results }) =>
    results.length > 0 ? 'done' : writes('a.txt', input.startsWith('[') ? 'both\n' : `${input}\n`)
  const s = await repository({ 'a.txt': 'base\n' }, { script })
  const { agent_id: id, branch } = await s.run('one', { worktree: true })
  const { path } = s.worktreeOf(id)
  await s.runtime.close()
  for (const folder of [path, join(s.world.dataDir, 'clones')]) rmSync(folder, { recursive: true })
  s.git('worktree', 'add', path, `${branch}`)
  const events = s.world.events(id).filter(({ type }) => type !== 'committed')
  const released = events.map((event, seq) =>
    JSON.stringify({ ...event, seq }, (key, value) => (key === 'checkout' ? undefined : key === 'format' ? 1 : value)),
  )
  writeFileSync(s.world.logOf(id), `${released.join('\n')}\n`)
  await s.restart()

  expect((await s.ask(id, 'two')).changed_files).toEqual(['a.txt'])
  expect(s.logged(id, 'header').map(({ format }) => format)).toEqual([1, 2])
  s.commit({ 'a.txt': 'parent\n' })

  expect(await s.runtime.land(id, { resolve: true })).toMatchObject({ landed: true })
  expect([s.read('a.txt'), s.leftovers(), s.git('worktree', 'list').split('\n').length]).toEqual(['both\n', [], 1])
})

test('a conflict with no markers does not land until the child has decided it', async () => {
  const s = await repository({ 'a.bin': '\0base', 'gone.txt': 'base' })
  const { agent_id: id } = await s.apart({ 'a.bin': '\0child', 'gone.txt': 'child' })
  rmSync(join(s.world.workspace, 'gone.txt'))
  s.commit({ 'a.bin': '\0parent' })

  expect(await s.runtime.land(id, { resolve: true })).toMatchObject({
    landed: false,
    reason: expect.stringContaining('a.bin, gone.txt undecided'),
  })
  s.gitAt(s.worktreeOf(id).path, 'add', 'a.bin')
  rmSync(join(s.worktreeOf(id).path, 'gone.txt'))

  expect([(await s.runtime.land(id)).landed, s.git('ls-files'), s.read('a.bin')]).toEqual([true, 'a.bin', '\0child'])
})

test('a landing brings back no commit that the user has dropped, from their branch or that of the child', async () => {
  const s = await repository({ 'a.txt': '' })
  s.commit({ secret: '' })
  const { agent_id, branch } = await s.apart((cwd) => [s.commit({ good: '' }, cwd), s.commit({ bad: '' }, cwd)])
  s.git('reset', '--hard', 'HEAD^')
  s.git('branch', '-f', `${branch}`, `${branch}^`)

  expect([(await s.runtime.land(agent_id)).landed, s.git('ls-files'), s.git('rev-list', '--count', 'main')]).toEqual([
    true,
    'a.txt\ngood',
    '2',
  ])
})

test("a landing shows and names what came with the child's base, and a child that only took a branch lands it", async () => {
  const s = await repository({ 'a.txt': '' })
  const first = await s.apart({ one: '' }, { label: 'First' })
  const second = await s.apart({ two: '' }, { base: first.agent_id })

  expect((await s.runtime.land(second.agent_id)).notes).toEqual([expect.stringMatching(/landed with it: \w+ First/)])
  expect(await s.diff(second.agent_id)).toMatch(/^added one.*\nadded two/)

  s.git('checkout', '-b', 'feature')
  s.commit({ three: '' })
  s.git('checkout', 'main')
  const { agent_id, changed_files } = await s.apart((cwd) => s.gitAt(cwd, 'merge', 'feature'))
  expect([changed_files, (await s.runtime.land(agent_id)).landed, s.read('three')]).toEqual([['three'], true, ''])
})

test('a message waits for an open landing, which neither lands nor discards its work', async () => {
  const s = await repository({ 'a.txt': '' }, { script: plays({ one: [writes('one', '')], two: [writes('two', '')] }) })
  const gate = gatedCheck(s)
  const { agent_id: id } = await s.run('one', { worktree: true, check: gate.check })

  const landing = s.runtime.land(id)
  await gate.reached()
  await s.runtime.followup(id, 'two')
  // The landing then starts again.
  s.commit({ mine: '' })
  gate.open()

  expect([(await landing).landed, s.git('ls-files'), await s.diff(id)]).toEqual([
    true,
    'a.txt\nmine\none',
    expect.stringMatching(/^added two/),
  ])
})

test('a worktree that outlives its landing goes on from the landed commit, and can be discarded whatever its state', async () => {
  const s = await repository(
    { '.gitignore': 'out' },
    { script: plays({ one: [writes('out', ''), writes('a', '1')], two: [writes('a', '2')] }) },
  )
  const { agent_id: id } = await s.run('one', { worktree: true })
  s.commit({ mine: '' })
  await s.runtime.land(id, { how: 'squash' })
  await s.ask(id, 'two')

  expect([(await s.runtime.land(id, { how: 'squash' })).landed, s.read('a')]).toEqual([true, '2'])
  rmSync(join(s.world.dataDir, 'clones', id, 'git'), { recursive: true })
  expect([(await s.runtime.land(id, { how: 'discard' })).discarded, s.leftovers()]).toEqual([true, []])
})

test("a landing in an agent's worktree writes through no link that the agent has put in its git directory", async () => {
  const s = await repository({ 'a.txt': '' })
  const victim = s.world.write(join(s.world.home, 'victim'), 'whole')
  const lead = await s.hold('lead', { worktree: true })
  const { agent_id } = await lead.call('subagent', { prompt: 'hold help', worktree: true, run_in_background: true })
  const helper = await s.puppet.held('hold help')
  s.world.write(join(helper.launch.descriptor.cwd, 'b.txt'), '')
  helper.finish()
  await lead.call('wait_agent')
  const log = join(s.world.dataDir, 'clones', lead.id, 'git/logs/HEAD')
  mkdirSync(dirname(log), { recursive: true })
  symlinkSync(victim, log)

  await s.runtime.land(agent_id, { parent: lead.id })

  expect(readFileSync(victim, 'utf8')).toBe('whole')
})

test.for(['was killed', 'failed'])(
  'a merge into a worktree whose git %s half way is begun again whole',
  async (fate) => {
    const s = await repository({ 'both.txt': 'base\n', 'theirs.txt': 'base\n' })
    const { agent_id: id } = await s.apart({ 'both.txt': 'child\n' })
    const head = s.commit({ 'both.txt': 'parent\n', 'theirs.txt': 'parent\n', 'new/file.txt': 'whole\n' })
    const { path } = s.worktreeOf(id)
    const git = await inWorktree(s.worktreeOf(id), s.world.env)
    const halfWay = gate()
    const breaking = new Proxy(git, {
      async apply(real, _, args: Parameters<typeof git>) {
        if (args[0][0] !== 'merge') return real(...args)
        for (const name of ['theirs.txt', 'new/file.txt']) s.world.write(join(path, name), 'pa')
        if (fate === 'was killed') await halfWay.pass()
        throw new Error('No space left on device')
      },
    })
    s.world.write(join(path, 'scratch.txt'), 'kept')
    await Promise.race([halfWay.reached, mergeOnce(breaking, path, head, 'Merge').catch(() => {})])

    await mergeOnce(git, path, head, 'Merge')

    const read = (name: string) => readFileSync(join(path, name), 'utf8')
    expect(['theirs.txt', 'new/file.txt', 'scratch.txt'].map(read)).toEqual(['parent\n', 'whole\n', 'kept'])
    expect(s.gitAt(path, 'diff', '--name-only', '--diff-filter=U')).toBe('both.txt')
  },
)
