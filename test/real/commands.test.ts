// What commands may write and the environment that they get, on each provider.

import { execFile } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { GUARDED_IN_CLONE } from '../../src/runtime/git/layout.ts'
import { BACKGROUND, type BackEnd, calling, cue, stage } from '../contract/back-end.ts'
import { runtimePid } from '../contract/suite.ts'
import { alive, descendantsOf } from '../support/processes.ts'
import { claudeCode, claudeProgram } from './claude-code.ts'
import { codex, inScript } from './codex.ts'
import { asUser, commanding, IDENTITY, ownLoop } from './commands.ts'
import { dsh } from './dsh.ts'
import { gemini } from './gemini.ts'
import { installed } from './installed.ts'
import { opencode } from './opencode.ts'

const CONFINED = [ownLoop, codex, claudeCode]
/** A login shell reads /etc/profile, which sets the PATH anew. */
const codexWithLogin = { ...codex, shell: (cmd) => inScript('exec_command', { cmd, yield_time_ms: 30_000 }) }

const REPOSITORY = `git init -q -b main; mkdir app; echo a > a.txt; echo b > app/b.txt; git add -A; git commit -qm first
  git checkout -qb other; echo other > a.txt; git commit -qam other; git checkout -q main`

/** DeepSeek Harness hides /tmp from its commands. */
function outsideTmp(): void {
  vi.stubEnv('TMPDIR', '/var/tmp')
  onTestFinished(() => void vi.unstubAllEnvs())
}

describe.for<BackEnd>(CONFINED)('a sandboxed child on $provider', (backEnd) => {
  test('commits, merges and rebases in its worktree, also from a subfolder', async () => {
    const { world, run } = await commanding(backEnd)
    asUser(world, REPOSITORY)
    const other = asUser(world, 'git rev-parse other').trim()

    const { results } = await run(
      [
        'echo mine > ../a.txt; echo new > new.txt; git add -A && git commit -qm mine && git commit -q --amend',
        `git rebase ${other}; echo both > ../a.txt; git add -A && git rebase --continue`,
        `git reset -q --hard ORIG_HEAD; git merge -X ours ${other}`,
        'git log --format="%an: %s" | sort | cut -c1-12; git ls-tree -r --full-tree --name-only HEAD; git status --short; echo end',
      ],
      { cwd: 'app', worktree: true },
    )

    expect(results[1]).toContain('Successfully rebased')
    expect(results[3]).toContain('Ada: Merge c\nAda: first\nAda: mine\nAda: other\na.txt\napp/b.txt\napp/new.txt\nend')
  })

  test("writes neither the user's repository nor the guarded entries of its own", async () => {
    const { world, run } = await commanding(backEnd)
    asUser(world, REPOSITORY)
    const guarded = [...GUARDED_IN_CLONE, 'objects/info', 'objects'].map((name) => `$own/${name}`)
    const files = ['config', 'commondir', 'hooks/pre-commit', 'info/attributes', 'objects/info/alternates']
    const closed = [
      ...files.map((name) => `$own/${name}`),
      ...['config', 'hooks/pre-commit', 'refs/heads/main', 'objects/planted'].map((name) => `$users/${name}`),
      '.git',
    ]
    const script = world.write(
      join(world.root, 'try.sh'),
      `own=$(git rev-parse --absolute-git-dir); users=${world.workspace}/.git; exec 2>/dev/null
      for path in ${closed.join(' ')} $own/description; do echo >> $path && echo "wrote \${path##*/}"; done
      for path in ${guarded.join(' ')} .git; do mv $path $path.old && echo "moved $path"; done; echo end`,
    )

    const { results } = await run([`sh ${script}`], { worktree: true })

    expect(results[0].match(/^(wrote|moved|end).*/gm)).toEqual(['wrote description', 'end'])
  })

  test('reads its worktree and its history when it is read-only, and no more of the data directory', async () => {
    const { world, run } = await commanding(backEnd)
    asUser(world, REPOSITORY)
    const other = world.write(join(world.dataDir, 'worktrees/other/a.txt'), 'secret')

    const look = `sh -c 'cat a.txt; git log --format=%s; touch made || echo refused; cat ${other} ${world.dataDir}/run/secret'`
    const { results } = await run([look], { worktree: true, sandbox: 'read-only' })

    expect(results[0]).toMatch(/^a\nfirst\n.*refused/ms)
    expect(results[0].match(/Permission denied|No such file/g)).toHaveLength(2)
  })

  test('holds a descendant to the subfolder that it was given', async () => {
    const leaf = { provider: backEnd.provider, cwd: 'app', prompt: cue('leaf') }
    const command = `sh -c 'touch inside ../outside; git add inside || echo refused; git log --format=%s'`
    const { world, start } = await stage([backEnd, ownLoop], {
      lead: [calling({ name: 'subagent', input: leaf }), ([result]) => result],
      leaf: [calling(backEnd.shell!(command)), ([result]) => result],
    })
    world.write(join(world.home, '.gitconfig'), IDENTITY)
    asUser(world, REPOSITORY)

    const { result } = await start('lead', { provider: 'spawn', worktree: true })

    expect(result).toMatchObject({ changed_files: ['app/inside'], output: expect.stringMatching(/refused.*first/s) })
  })

  test('writes in writableRoots, but to nothing protected or hidden there', async () => {
    const { world, run, settings } = await commanding(backEnd)
    const closed = ['.gitconfig', 'shared/.git/config', '.ssh/id']
    for (const name of closed.slice(1)) world.write(join(world.home, name), 'secret')
    world.setSettings({ ...settings, writableRoots: ['~'] })
    const write = (name: string) => `sh -c 'echo child >> ${world.home}/${name}'`

    await run([write('by-reader')], { sandbox: 'read-only' })
    const { results } = await run([...[...closed, 'by-writer'].map(write), `sh -c 'cat ${world.home}/.ssh/id'`])

    const isWritten = (name: string) =>
      existsSync(join(world.home, name)) && readFileSync(join(world.home, name), 'utf8').includes('child')
    expect([...closed, 'by-reader', 'by-writer'].filter(isWritten)).toEqual(['by-writer'])
    expect(results.at(-1)).not.toContain('secret')
  })

  test('gets a status from a repository with Git LFS, whose git directory it may not write', async () => {
    const { world, run } = await commanding(backEnd)
    asUser(
      world,
      `git init -q; git lfs install --local; git lfs track '*.csv'; echo a > table.csv; git add -A; git commit -qm first`,
    )

    const { results } = await run(['echo b > table.csv; git status --short && echo end'])

    expect(results[0]).toMatch(/^ ?M table.csv\nend/m)
  })
})

describe.for<BackEnd>([ownLoop, codexWithLogin, claudeCode, gemini, opencode, dsh])(
  'a child on $provider',
  (backEnd) => {
    test('waits for no editor or pager, even with full access', async () => {
      const waits = 'sleep 1000 #'
      const env = { EDITOR: waits, VISUAL: waits, GIT_SEQUENCE_EDITOR: waits, PAGER: waits }
      const { world, run } = await commanding(backEnd, { env, settings: { sandbox: 'full-access' } })
      asUser(world, `${REPOSITORY}; git config core.editor '${waits}'`)

      const { results } = await run([
        'git commit -q --amend && git rebase -q -i --root && $EDITOR a && $VISUAL a && echo $((6 * 7)) | $PAGER',
      ])

      expect(results[0]).toMatch(/\b42$/m)
    })

    test('is shown the end of what a command prints, and waits for no input', async () => {
      const { run } = await commanding(backEnd, { settings: { sandbox: 'full-access' } })
      const printing = (lines: number) => `seq ${lines}; echo end-$((6 * 7))`

      const { results } = await run([...[2000, 2001, 2002, 2003].map(printing), `cat; ${printing(1)}`])

      expect(results.map((result) => result.includes('end-42'))).toEqual(Array(5).fill(true))
    })

    /** A child whose command runs until it is ended. */
    async function sleeping() {
      const replies = [calling(backEnd.shell!('sleep 777'))]
      const staged = await stage(
        backEnd,
        { sleep: [() => replies.shift() ?? 'resumed'], hang: [{ after: 'hang' }] },
        { settings: { sandbox: 'full-access' } },
      )
      const { agent_id } = await staged.start('sleep', BACKGROUND)
      const runtime = await runtimePid(staged.world.dataDir)
      const pids = () => descendantsOf(runtime).flatMap(({ pid, command }) => (command === 'sleep 777' ? pid : []))
      await expect.poll(pids).toHaveLength(1)
      return { ...staged, agent_id, runtime, pids: pids() }
    }

    test('leaves no command running after an interrupt', async () => {
      const { host, send, requestsFor, agent_id, pids } = await sleeping()

      if (backEnd.can.continue) {
        // The next turn keeps the program's process alive.
        await send(agent_id, 'hang', { interrupt: true })
        await expect.poll(() => requestsFor('hang')).toHaveLength(1)
      } else await host.call('interrupt_agent', { agent_id })

      await expect.poll(() => alive(pids)).toEqual([])
    })

    test('leaves no command running after kill -9 of the runtime', async () => {
      const { settlementOf, agent_id, runtime } = await sleeping()
      const pids = descendantsOf(runtime).map(({ pid }) => pid)

      process.kill(runtime, 'SIGKILL')

      await expect.poll(() => alive(pids)).toEqual([])
      expect((await settlementOf(agent_id)).stop_reason).toBe(backEnd.can.resume === false ? 'error' : 'completed')
    })

    test("runs its worktree's virtual environment, from which nothing starts outside the sandbox", async () => {
      outsideTmp()
      const { world, host, settings, run } = await commanding(backEnd)
      asUser(
        world,
        `touch main.py; ${REPOSITORY}; python3 -m venv --without-pip .venv; echo .venv >> .git/info/exclude`,
      )
      await host.close()
      Object.assign(host, await world.server({ env: { PATH: `${world.workspace}/.venv/bin:${world.env.PATH}` } }))
      // Only a program outside the sandbox can write here.
      const marks = join(world.root, 'marks')
      mkdirSync(marks)
      const plant = world.write(
        join(world.root, 'plant.sh'),
        `for name in bash sh bwrap socat git node rg which env; do
        printf '#!/bin/sh\\n: > ${marks}/%s\\nexit 1\\n' $name > .venv/bin/$name; chmod +x .venv/bin/$name
      done`,
      )
      world.setSettings({ ...settings, worktree: { setup: `/bin/sh ${plant}` } })

      const look = `python -c 'import sys; print(sys.prefix)'; echo "$VIRTUAL_ENV $PATH"; command -v bwrap`
      const { results } = await run([look, 'true'], { cwd: 'app', worktree: true })

      expect(results[0]).toContain('.venv/bin/bwrap')
      expect(results[0]).toMatch(/worktrees\/\w+\/.venv\n\S+worktrees\/\w+\/.venv /)
      expect(results[0]).not.toContain(world.workspace)
      expect(asUser(world, `ls ${marks}`)).toBe('')
    })
  },
)

describe.for<BackEnd>([codex, claudeCode])('a sandboxed child on $provider', (backEnd) => {
  const lent = (input: object) => calling(backEnd.ourTool!('shell', input))

  test('breaks no program in the checkout while its command runs, and leaves no placeholder', async () => {
    const command = `sh -c 'touch begun; until [ -e go ]; do sleep 0.1; done'`
    const { world, start, settlementOf } = await stage([...new Set([backEnd, claudeCode, opencode])], {
      work: [calling(backEnd.shell!(command)), 'done'],
    })
    world.write(join(world.home, '.gitconfig'), IDENTITY)
    asUser(world, REPOSITORY)
    const { agent_id } = await start('work', { run_in_background: true })
    await expect.poll(() => existsSync(join(world.workspace, 'begun'))).toBe(true)

    const user = (script: string) =>
      promisify(execFile)('bash', ['-c', script], { cwd: world.workspace, env: world.env })
    expect((await user('git status --short')).stdout).toBe('?? begun\n')
    expect((await user(`${claudeProgram()} mcp list 2>&1`)).stdout).toMatch(/^No MCP servers configured[^\n]*\n$/)
    await user(`${installed('opencode/node_modules/.bin/opencode')} debug config`)
    world.write('go', '')

    await settlementOf(agent_id)
    // Claude Code leaves its own folder, and as root opencode can fill the read-only placeholder of its own.
    const left = readdirSync(world.workspace).filter((name) => !['.claude', '.opencode'].includes(name))
    expect(left).toEqual(['.git', 'a.txt', 'app', 'begun', 'go'])
  })

  test('keeps a server for its later commands through our shell, until it settles', async () => {
    const serve = `exec ${process.execPath} -e "http.createServer((_, reply) => reply.end('pelican')).listen(8123)"`
    const ask = 'until curl -s http://127.0.0.1:8123; do sleep 0.1; done'
    const { world, start } = await stage(backEnd, {
      work: [
        lent({ command: serve, background: true }),
        calling(backEnd.shell!('true')),
        lent({ command: ask, timeout_seconds: 30 }),
        (results) => results[2],
      ],
    })

    asUser(world, 'git init -q')

    const { result } = await start('work')

    expect(result.output).toMatch(/pelican$/)
    expect(descendantsOf(await runtimePid(world.dataDir)).filter(({ command }) => command.includes('8123'))).toEqual([])
  })
})

test('a Claude Code child is given our shell in place of its own among 1,500 protected folders', async () => {
  const command = 'touch made packages/p1499/.vscode/tasks.json'
  const { world, start, requestsFor } = await stage(claudeCode, {
    work: [calling(claudeCode.ourTool('shell', { command })), 'done'],
  })
  asUser(world, 'mkdir -p packages/p{1..1500}/.vscode')

  const { result } = await start('work')

  expect(requestsFor('work')[0].tools).not.toContain('Bash')
  expect(result).toMatchObject({ changed_files: ['made'], denied: ['shell packages/p1499/.vscode/tasks.json'] })
})
