// Real package managers and a real Python, in a worktree that was given the parent's dependencies.
import { dirname } from 'node:path'
import { expect, test } from 'vitest'
import { createStage } from '../ready/stage.ts'
import { installed } from './installed.ts'

const npmScript = `${dirname(process.execPath)}/../lib/node_modules/npm/bin/npm-cli.js`
const CHECKSUMS = 'find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cat | cksum'

/** `app` prints what `lib` and the packed `dep` export. */
function createWorkspace(libVersion: string, files: Record<string, string> = {}) {
  const stage = createStage({
    ...files,
    '.gitignore': 'node_modules/\n',
    'package.json': { name: 'top', private: true, workspaces: ['lib', 'app'] },
    'lib/package.json': { name: 'lib', version: '1.0.0' },
    'lib/index.js': 'module.exports = "parent"',
    'app/package.json': {
      name: 'app',
      scripts: { test: 'dep && node -p "require(\'lib\')"' },
      dependencies: { lib: libVersion, dep: 'file:../dep.tgz' },
    },
  })
  for (const name of ['dep', 'more']) {
    stage.root.write({
      'package/package.json': { name, version: '1.0.0', bin: 'cli.js' },
      'package/cli.js': '#!/usr/bin/env node\nconsole.log(__filename, process.env.NODE_PATH ?? "")',
    })
    stage.run(`tar -C .. -czf ${name}.tgz package`)
  }
  stage.context.env.PATH = [dirname(installed('pnpm/node_modules/.bin/pnpm')), process.env.PATH].join(':')
  return stage
}

test.each([
  {
    name: 'pnpm',
    create: () => createWorkspace('workspace:*', { 'pnpm-workspace.yaml': 'packages: [lib, app]\n' }),
    program: 'pnpm --config.verify-deps-before-run=error --config.offline=true',
  },
  { name: 'npm', create: () => createWorkspace('*'), program: `node ${npmScript} --offline --no-audit` },
])(
  "$name tests a workspace's own code and installs more, and the parent's stays as it was",
  async ({ create, program }) => {
    const { source, run, commit, worktree } = create()
    run(`${program} install`)
    commit()
    const before = run(CHECKSUMS)

    const first = await worktree()

    for (const tree of [first, await worktree({ from: first.top })]) {
      tree.write({ 'lib/index.js': 'module.exports = "child"' })
      const dep = tree.run(`cd app; node -p 'require.resolve("dep/cli.js")'`).trim()
      tree.write({ [`${dep}.mark`]: '' })
      const output = tree.run(`cd app; ${program} test`)
      expect(output).toMatch(/\nchild\n$/)
      expect(output).toContain(`${tree.top}/node_modules/`)
      expect(output).not.toContain(source.top)
      expect(tree.run(`${program} install 2>&1; git status --short`)).not.toMatch(/warn|recreat|lock\.(yaml|json)/i)
      tree.run(`cd app; ${program} add ../more.tgz; find .. -name cli.js -type f -exec sh -c 'echo >> "$0"' {} ';'`)
      expect(tree.has(`${dep}.mark`)).toBe(true)
      expect(tree.notes).toEqual([])
    }
    expect(run(CHECKSUMS)).toBe(before)
  },
)

const PIP = 'pip install -q --no-index --no-build-isolation'

test.each([
  { how: 'a .pth file', folder: 'src/', venv: '.venv', install: `${PIP} --use-pep517 -e .` },
  { how: "setuptools' finder", folder: '', venv: 'env', install: `${PIP} --use-pep517 -e .` },
  { how: 'an egg-link', folder: 'src/', venv: '../outside', install: 'python setup.py -q develop' },
  {
    how: 'links',
    folder: 'src/',
    venv: '.venv',
    install: `${PIP} --use-pep517 --config-settings editable_mode=strict -e .`,
  },
])('pytest sees a module that the child broke, with an editable install by $how', async ({ folder, venv, install }) => {
  const { source, context, run, worktree } = createStage({
    'setup.py': `from setuptools import setup\nsetup(name="pkg", packages=["pkg"], package_dir={${folder && '"": "src"'}}, entry_points={"console_scripts": ["pkg=pkg:main"]})`,
    [`${folder}pkg/__init__.py`]: 'value = 1\ndef main(): print(__file__)\n',
    'tests/test_pkg.py': 'import pkg\ndef test_value(): assert pkg.value == 1\n',
  })
  // pytest is the system's, and gets the script that pip would write.
  run(`python3 -m venv --system-site-packages ${venv}`)
  const active = source.at(venv)
  source.write({ [`${active}/bin/pytest`]: `#!${active}/bin/python\nimport pytest\nraise SystemExit(pytest.main())\n` })
  Object.assign(context.env, { VIRTUAL_ENV: active, PATH: `${active}/bin:/usr/bin:/bin`, PYTHONDONTWRITEBYTECODE: '1' })
  run(install)

  const tree = await worktree()

  expect(tree.notes).toEqual([])
  expect(tree.run('pkg')).toContain(tree.top)
  expect(tree.run('pytest -q')).toContain('1 passed')
  tree.write({ [`${folder}pkg/__init__.py`]: 'value = 2\n' })
  for (const command of ['pytest', 'python -m pytest']) expect(tree.run(`${command} -q || true`)).toContain('1 failed')
  tree.run('pip uninstall -qy pkg')
  expect(run('pytest -q')).toContain('1 passed')
})
