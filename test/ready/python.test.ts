// These environments are only files. test/real/ready.test.ts runs real ones.
import { rmSync, statSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import { beforeEach, expect, test } from 'vitest'
import { moveLauncher } from '../../src/runtime/ready/python-paths.ts'
import { needs } from '../support/needs.ts'
import { createStage, folderAt } from './stage.ts'

beforeEach(() => needs('a POSIX shell'))

const PROJECT = { 'pyproject.toml': '[project]\ndependencies = ["dep"]\n', 'src/pkg/__init__.py': '' }
const SITE = 'lib/python3.12/site-packages'

/** Its Python prints where it was started from. */
function makeVenv(top: string, code: string) {
  const venv = folderAt(top)
  venv.write({
    'pyvenv.cfg': 'home = /usr/bin\n',
    'bin/python': '#!/bin/sh\necho "$0"',
    'bin/pytest': `#!${top}/bin/python\nimport pytest\n`,
    'bin/long': `#!/bin/sh\n'''exec' ${top}/bin/python "$0" "$@"\n' '''\n`,
    'bin/activate': `export VIRTUAL_ENV=${top}\n`,
    [`${SITE}/pkg.pth`]: `# a comment\r\n${code}\r\n/opt/other\r\n`,
  })
  return venv
}

test("a virtual environment's scripts and editable installs lead to the worktree, also from another worktree", async () => {
  const { root, source, worktree } = createStage(PROJECT)
  root.link('alias', source.top)
  makeVenv(source.at('env'), root.at('alias/src')).write({
    [`${SITE}/__editable___pkg_finder.py`]: `MAPPING = {'pkg': '${source.at('src/pkg')}'}\n`,
    [`${SITE}/pkg.egg-link`]: `${source.at('src')}\n../`,
    [`${SITE}/pkg-1.dist-info/direct_url.json`]: { url: pathToFileURL(source.top), dir_info: { editable: true } },
  })
  source.write({ 'src/pkg.egg-info/PKG-INFO': '', 'src/pkg/_version.py': '' })

  const first = await worktree()

  for (const tree of [first, await worktree({ from: first.top })]) {
    expect(tree).toMatchObject({ provided: ['env', 'src/pkg.egg-info', 'src/pkg/_version.py'], notes: [] })
    expect(tree.run('pytest; long')).toBe(`${tree.at('env/bin/python')}\n`.repeat(2))
    expect(tree.run('unset VIRTUAL_ENV; . env/bin/activate; echo "$VIRTUAL_ENV"')).toBe(`${tree.at('env')}\n`)
    expect(tree.read(`env/${SITE}/pkg.pth`)).toBe(`# a comment\r\n${tree.at('src')}\r\n/opt/other\r\n`)
    expect(tree.read(`env/${SITE}/__editable___pkg_finder.py`)).toBe(`MAPPING = {'pkg': "${tree.at('src/pkg')}"}\n`)
    expect(tree.read(`env/${SITE}/pkg.egg-link`)).toBe(`${tree.at('src')}\n../`)
    expect(tree.read(`env/${SITE}/pkg-1.dist-info/direct_url.json`)).toContain(`"${pathToFileURL(tree.top).href}"`)
  }
})

test.each(['activated', 'linked', 'kept by Poetry'])(
  'an environment outside the checkout, %s, is copied in',
  async (how) => {
    const { home, source, context, worktree } = createStage(PROJECT)
    makeVenv(home.at('.cache/pypoetry/virtualenvs/another'), '/opt/another')
    const venv = makeVenv(
      home.at(how === 'kept by Poetry' ? '.cache/pypoetry/virtualenvs/pkg' : 'pkg'),
      source.at('src'),
    )
    if (how === 'activated')
      Object.assign(context.env, { VIRTUAL_ENV: venv.top, PATH: `${venv.at('bin')}:/usr/bin:/bin` })
    if (how === 'linked') source.link('.venv', venv.top)

    const first = await worktree()

    for (const tree of [first, await worktree({ from: first.top })]) {
      expect(tree).toMatchObject({ provided: ['.venv'], notes: [] })
      expect(tree.run('pytest')).toBe(`${tree.at('.venv/bin/python')}\n`)
      expect(tree.read(`.venv/${SITE}/pkg.pth`)).toContain(tree.at('src'))
      expect(tree.variables().PATH).not.toContain(venv.top)
    }
  },
)

test("conda's environment gets a layer that has the worktree's editable installs", async () => {
  const { home, source, context, worktree } = createStage(PROJECT)
  const conda = makeVenv(home.at('conda'), source.at('src'))
  conda.write({ 'conda-meta/history': '' })
  rmSync(conda.at('pyvenv.cfg'))
  context.env.CONDA_PREFIX = conda.top

  const first = await worktree()

  for (const tree of [first, await worktree({ from: first.top })]) {
    expect(tree).toMatchObject({ provided: ['.venv'], notes: [] })
    expect(tree.run('pytest')).toBe(`${tree.at('.venv/bin/python')}\n`)
    expect(tree.read(`.venv/${SITE}/!conda.pth`)).toBe(`${conda.at(SITE)}\n`)
    expect(tree.read(`.venv/${SITE}/pkg.pth`)).toContain(tree.at('src'))
  }
})

test('an editable install without an environment is outranked by the PYTHONPATH', async () => {
  const { home, source, context, worktree } = createStage(PROJECT)
  home.write({ [`.local/${SITE}/pkg.pth`]: source.at('src') })
  context.env.PYTHONPATH = source.at('tools')

  const tree = await worktree()

  expect(tree.variables()).toEqual({ PYTHONPATH: `${tree.at('tools')}:${tree.at('src')}` })
})

test('an editable install in the user site is outranked beside an environment too', async () => {
  const { home, source, worktree } = createStage(PROJECT)
  home.write({ [`.local/${SITE}/pkg.pth`]: source.at('src') })
  makeVenv(source.at('.venv'), '/opt/code')

  const tree = await worktree()

  expect(tree.variables().PYTHONPATH).toBe(tree.at('src'))
})

test('commands get the nearest environment, also one that was made later', async () => {
  const { source, worktree } = createStage({ 'api/a.py': '', 'jobs/b.py': '' })
  for (const name of ['api/venv', 'jobs/venv']) makeVenv(source.at(name), '/opt/code')
  const tree = await worktree()

  expect(tree.variables('jobs/deep').VIRTUAL_ENV).toBe(tree.at('jobs/venv'))
  tree.write({ '.venv/pyvenv.cfg': '' })
  expect(tree.variables().VIRTUAL_ENV).toBe(tree.at('.venv'))
})

test('an activated environment is left alone for a project without Python', async () => {
  const { home, context, worktree } = createStage({ 'index.js': '' })
  context.env.VIRTUAL_ENV = makeVenv(home.at('venv'), '/opt/code').top

  expect(await worktree()).toMatchObject({ provided: [], notes: [] })
})

test("an environment's links do not lead our edits to the parent's files", async () => {
  const { root, source, worktree } = createStage(PROJECT)
  const shared = makeVenv(root.at('shared'), source.at('src'))
  shared.write({ [`${SITE}/__pycache__/a.pyc`]: '' })
  source.write({ '.venv/pyvenv.cfg': '' })
  for (const name of ['lib', 'bin']) source.link(`.venv/${name}`, shared.at(name))

  const { notes } = await worktree()

  expect(notes).toEqual([expect.stringContaining('lead out of the repository')])
  expect(shared.read(`${SITE}/pkg.pth`)).toContain(source.at('src'))
  expect(shared.read('bin/activate')).toContain(shared.top)
  expect(shared.has(`${SITE}/__pycache__/a.pyc`)).toBe(true)
})

test('notes name a missing environment, an install that is not editable, and compiled modules', async () => {
  const { source, worktree } = createStage(PROJECT)
  expect((await worktree()).notes).toEqual([expect.stringContaining('has no Python environment')])

  makeVenv(source.at('.venv'), source.at('src')).write({
    [`${SITE}/tool-1.dist-info/direct_url.json`]: { url: pathToFileURL(source.at('tool')), dir_info: {} },
  })
  source.write({ 'src/pkg/fast.so': '' })

  expect((await worktree()).notes).toEqual([
    expect.stringMatching(/imports "tool" as it was once installed/),
    expect.stringMatching(/lacks "src\/pkg\/fast.so"/),
  ])
})

test('uv finds an editable install up to date, unless the project is defined differently in the worktree', async () => {
  const { source, commit, worktree } = createStage(PROJECT)
  source.write({ 'setup.cfg': '' })
  commit()
  const changed = (file: string) => {
    const { ctimeNs } = statSync(file, { bigint: true })
    return { secs_since_epoch: Number(ctimeNs / 10n ** 9n), nanos_since_epoch: Number(ctimeNs % 10n ** 9n) }
  }
  const timestamp = changed(source.at('setup.cfg'))
  makeVenv(source.at('.venv'), source.at('src')).write({
    [`${SITE}/pkg-1.dist-info/direct_url.json`]: { url: pathToFileURL(source.top), dir_info: { editable: true } },
    [`${SITE}/pkg-1.dist-info/uv_cache.json`]: { timestamp },
  })

  const [same, older] = [await worktree(), await worktree({ base: 'HEAD~' })]

  const recorded = (tree: typeof same) => JSON.parse(tree.read(`.venv/${SITE}/pkg-1.dist-info/uv_cache.json`)).timestamp
  expect(recorded(same)).toEqual(changed(same.at('setup.cfg')))
  expect(recorded(older)).toEqual(timestamp)
})

test("pip's launcher for Windows gets the worktree's Python", () => {
  const launcher = (python: string) => Buffer.from(`MZ\0\0#!${python}\r\nPK\x03\x04`)

  const edited = moveLauncher(launcher('C:\\work\\.venv\\python.exe'), (old) => old.replace('work', 'dätä dir'))

  expect(edited).toEqual(launcher('"C:\\dätä dir\\.venv\\python.exe"'))
})
