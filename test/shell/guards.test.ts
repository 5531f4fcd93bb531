import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'
import { gitDirectoryOf } from '../../src/runtime/git/layout.ts'
import { git, makeShell, pause, sandboxTest } from './child.ts'

/** Calls `look` while a command runs. */
async function during(child: ReturnType<typeof makeShell>, look: () => void) {
  const result = child.run(`${pause('a')}; rm at-a go-a`)
  await expect.poll(() => existsSync(child.at('at-a'))).toBe(true)
  try {
    look()
  } finally {
    child.put('go-a')
    await result
  }
}

sandboxTest('placeholders are valid settings that git does not see, and leave no trace', async () => {
  const child = makeShell({ cwd: 'project/a [b]' })
  const top = child.at('..')
  git(top, 'init')
  writeFileSync(join(top, '.git/info/exclude'), 'at-a\n')

  await during(child, () => {
    for (const name of ['.mcp.json', 'opencode.json', 'opencode.jsonc'])
      expect(JSON.parse(readFileSync(child.at(name), 'utf8'))).toBeTypeOf('object')
    expect(git(top, 'status', '--short')).toBe('')
    child.put('.mcp.json', '{"mcpServers":{"mine":{}}}')
  })

  expect(readdirSync(child.at('.'))).toEqual(['.mcp.json'])
  expect(readFileSync(join(top, '.git/info/exclude'), 'utf8')).toBe('at-a\n')
})

sandboxTest('no placeholder is committed for a name that git tracks or is told not to ignore', async () => {
  const child = makeShell()
  const top = child.at('.')
  child.put('.gitignore', 'at-a\n!opencode.json\n')
  child.put('.mcp.json')
  git(top, 'init')
  git(top, 'add', '.')
  git(top, 'commit', '-m', 'Start')
  git(top, 'rm', '.mcp.json')
  git(top, 'reset')

  await during(child, () => void git(top, 'add', '-A'))

  expect(git(top, 'ls-files')).toBe('.gitignore\n')
})

sandboxTest('1,500 protected folders stay protected, and files still move between their packages', async () => {
  const child = makeShell({ workspace: 'my project' })
  for (let index = 0; index < 1500; index++) mkdirSync(child.at(`packages/p ${index}/.vscode`), { recursive: true })
  child.put('packages/p 1/a')
  child.put('.mcp.json', '{"mcpServers":{"a":{"env":{"API_KEY":"dummy-needle-0123456789abcdef"}}}}')

  const { text } = await child.run(`exec 2>/dev/null
    for each in "touch 'packages/p 1499/.vscode/a'" "mv 'packages/p 7' old" 'mv packages old' 'touch .claude/a' \\
      'umount packages/p\\ 0/.vscode' 'grep -r dummy-needle .mcp.json' 'umount -l $TMPDIR/../call-*/view' 'ls $TMPDIR/../call-*/view/tmp' \\
      "ln 'packages/p 1/a' 'packages/p 2/a'"; do eval "$each" && echo "$each"; done`)

  expect(text.split('\n[')[0]).toBe("ln 'packages/p 1/a' 'packages/p 2/a'")
  expect(statSync(child.at('packages/p 2/a')).nlink).toBe(2)
})

sandboxTest(
  "a command writes to writableRoots but not to their configuration, and only its own folder's changes count",
  async () => {
    const child = makeShell({ writableRoots: ['cache'] })
    child.put('../cache/app/.git/config')

    await child.run('touch a; cd ../cache; touch b .mcp.json app/.git/config ../outside')

    expect(readdirSync(child.at('../cache'))).toEqual(['app', 'b'])
    expect(child.denied()).toEqual(
      ['cache/.mcp.json', 'cache/app/.git/config', 'outside'].map((path) => `shell ${join(child.home, path)}`),
    )
    expect(child.changed()).toEqual([child.at('a')])
  },
)

sandboxTest('git commits, stashes and cleans in a worktree with its own git directory, as the tool says', async () => {
  const child = makeShell({ cwd: 'data/worktrees/one' })
  const gitDirectory = gitDirectoryOf(child.at('.'))
  mkdirSync(join(gitDirectory, '..'), { recursive: true })
  git(child.at('.'), 'init', '--separate-git-dir', gitDirectory)
  for (const name of ['user.name', 'user.email']) git(child.at('.'), 'config', name, 'test')
  writeFileSync(join(gitDirectory, 'commondir'), '.\n')
  writeFileSync(join(gitDirectory, 'objects/info/alternates'), '')

  const result = await child.run(`set -e
    touch a; git add -A; git commit -qm One; touch b; git stash -qu; touch c; git clean -qfd; git ls-files`)

  expect(result).toEqual({ text: 'a' })
  expect(await child.run('git config core.pager x')).toMatchObject({ isError: true })
  expect(child.shell.tools()[0].description).toContain('Git can commit')
  expect(makeShell().shell.tools()[0].description).toContain('not stage or commit')
})

sandboxTest(
  'a command that begins in a protected folder cannot write there, however many mounts there are',
  async () => {
    const child = makeShell({ cwd: 'project/.claude' })
    child.scope.context.settings.writableRoots.push(child.at('..'))
    for (let index = 0; index < 100; index++) mkdirSync(child.at(`../p${index}/.vscode`), { recursive: true })

    await child.run('echo x > settings.json')

    expect(readdirSync(child.at('.'))).toEqual([])
  },
)

sandboxTest('a package cache among the writable roots keeps the protected names of its packages', async () => {
  const child = makeShell()
  const cache = join(child.home, '.cargo/git')
  mkdirSync(cache, { recursive: true })
  child.scope.context.settings.writableRoots.push(cache)

  await child.run(`mkdir -p ${cache}/dep/.vscode && touch ${cache}/dep/.vscode/a`)

  expect(readdirSync(join(cache, 'dep'))).toEqual(['.vscode'])
})

sandboxTest('git sees a placeholder that the user fills while a job runs', async () => {
  const child = makeShell()
  git(child.at('.'), 'init')
  await child.run('sleep 600', { background: true })

  child.put('.mcp.json', '{"mcpServers":{"mine":{}}}')

  expect((await child.run(undefined, { job: 1 })).text).toMatch(/stopped.*\.mcp\.json/)
  expect(git(child.at('.'), 'status', '--short')).toBe('?? .mcp.json\n')
})
