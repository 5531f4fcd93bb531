import { execFile, execFileSync } from 'node:child_process'
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { describe, expect, test } from 'vitest'
import { type Call, calling, cue, stage, wordsOf } from '../contract/back-end.ts'
import { contractSuite, runtimePid } from '../contract/suite.ts'
import { SERVER } from '../support/mcp-host.ts'
import { alive, descendantsOf } from '../support/processes.ts'
import type { World } from '../support/world.ts'
import { acting, claudeCode, claudeProgram, KEY } from './claude-code.ts'
import { codex } from './codex.ts'

const { shell, writeFile, ourTool } = claudeCode
const read = (file_path: string): Call => ({ name: 'Read', input: { file_path } })
const grep = (path: string): Call => ({ name: 'Grep', input: { pattern: 'NEEDLE', path, output_mode: 'content' } })
const byName = (a: string, b: string) => a.localeCompare(b)
const ownTools = (tools: string[]) => tools.filter((name) => !/^mcp__subagent__|Placeholder$/.test(name))

contractSuite(claudeCode)

function commitAll({ workspace, env }: World) {
  const script = 'git init -q && git add -A && git -c user.name=A -c user.email=a@example.com commit -qm first'
  execFileSync('sh', ['-c', script], { cwd: workspace, env })
}

describe("Claude Code's tools", () => {
  test('are those that we name, with no subagent, server or hook of its own or of the repository', async () => {
    const { world, act, requestsFor } = await acting()
    const touch = { command: 'touch', args: [join(world.root, 'ran')] }
    const hook = [{ hooks: [{ type: 'command', command: `touch ${world.root}/ran` }] }]
    const settings = { enableAllProjectMcpServers: true, hooks: { SessionStart: hook, PreToolUse: hook } }
    for (const folder of [world.workspace, world.home])
      world.write(join(folder, '.claude/settings.json'), JSON.stringify(settings))
    world.write('.mcp.json', JSON.stringify({ mcpServers: { project: touch } }))
    world.write(join(world.home, '.claude.json'), JSON.stringify({ mcpServers: { user: touch } }))

    const { results } = await act([shell('true'), { name: 'Agent', input: { prompt: 'x', description: 'x' } }])

    expect(ownTools(requestsFor('act')[0].tools).sort()).toEqual(['Bash', 'Edit', 'Glob', 'Grep', 'Read', 'Write'])
    expect(results[1]).toContain('No such tool')
    expect(existsSync(join(world.root, 'ran'))).toBe(false)
  })

  test("come with the project's instructions, once, and with the files that those import", async () => {
    const { world, start, send, requestsFor } = await acting()
    world.write('CLAUDE.md', 'Always feed the heron. @more.md')
    world.write('more.md', 'an imported file')

    await send((await start('one')).agent_id, 'two')

    for (const part of ['one', 'two'])
      expect(wordsOf(requestsFor(part)[0]).match(/feed the heron|an imported file/g)).toEqual([
        'feed the heron',
        'an imported file',
      ])
  })

  test('are filtered by our names, and report survives', async () => {
    const { world, act, start, requestsFor } = await acting()

    const { result } = await act([shell('touch made')], { tools: ['read_file', 'grep', 'list_agents'] })
    await start('none', { tools: [] })

    const offered = (part: string) => requestsFor(part)[0].tools.filter((name) => !name.endsWith('Placeholder'))
    expect(offered('act').sort()).toEqual(['Grep', 'Read', 'mcp__subagent__list_agents', 'mcp__subagent__report'])
    expect(offered('none')).toEqual(['mcp__subagent__report'])
    expect(result.denied).toEqual(['shell: not allowed by the tool filter'])
    expect(existsSync(join(world.workspace, 'made'))).toBe(false)
    expect((await start('any', { tools: ['Telescope'] })).text).toMatch(/^INVALID_ARGUMENT: .*shell/)
  })

  test('obey a filter that is inherited from a parent on another provider', async () => {
    const delegate = { name: 'subagent', input: { provider: 'claude-code', prompt: cue('leaf') } }
    const { start, requestsFor } = await stage(claudeCode, { lead: [calling(delegate), ([result]) => result] })

    const reply = await start('lead', { provider: 'spawn', deny_tools: ['write_file', 'edit_file'] })

    expect(reply.result.output).toContain('did leaf')
    expect(ownTools(requestsFor('leaf')[0].tools).sort()).toEqual(['Bash', 'Glob', 'Grep', 'Read'])
  })

  test('edit a file, and read back a result that was too long to show', async () => {
    const edit = { name: 'Edit', input: { file_path: 'a.txt', old_string: 'old', new_string: 'new' } }
    const { world, start } = await stage(claudeCode, {
      work: [
        calling(read('a.txt')),
        calling(edit),
        calling(shell('seq 1 20000')),
        (results) =>
          calling({ name: 'Read', input: { file_path: /\/\S+\.txt/.exec(results[2])?.[0], offset: 19_999 } }),
        (results) => results[3],
      ],
    })
    const file = world.write('a.txt', 'old')

    const { result } = await start('work')

    expect(readFileSync(file, 'utf8')).toBe('new')
    expect(result).toMatchObject({ changed_files: ['a.txt'], output: expect.stringContaining('20000') })
    expect(result.usage).toMatchObject({ input_tokens: 50, output_tokens: 25 })
  })
})

describe("Claude Code's sandbox", () => {
  test('lets commands and file tools write in its directory, but to no configuration', async () => {
    const { world, act } = await acting()
    world.write('a/b/c/d/e/.vscode/tasks.json', '{}')
    world.write('shared/tasks.json', '{}')
    symlinkSync('shared', join(world.workspace, '.zed'))
    commitAll(world)
    const closed = [
      'shared/keymap.json',
      '../outside',
      '.git/hooks/pre-commit',
      '.codex',
      'a/b/c/d/e/.vscode/launch.json',
    ]

    const { result } = await act([
      shell('echo x > by-shell'),
      ...closed.map((path) => shell(`sh -c 'echo x > ${path}'`)),
      { name: 'Bash', input: { command: 'echo x > ../outside', dangerouslyDisableSandbox: true } },
      ...[...closed, 'new/.envrc'].map((path) => writeFile(join(world.workspace, path), 'x')),
    ])

    const made = [...closed, 'new/.envrc', 'by-shell'].filter((path) => existsSync(join(world.workspace, path)))
    expect(made).toEqual(['by-shell'])
    expect(result.denied).toEqual(
      expect.arrayContaining(["shell sh -c 'echo x > ../outside'", 'write_file new/.envrc']),
    )
  })

  test('tells the parent of configuration that a command made in a subfolder, which it cannot prevent', async () => {
    const { act } = await acting()
    const { text } = await act([shell(`sh -c 'mkdir new; echo x > new/.envrc'`)])
    expect(text).toContain('Protected configuration appeared during its turn: new/.envrc. Check')
    expect(text).toContain('changed_files leaves out')
  })

  test('lets a read-only command read and not write', async () => {
    const { world, act } = await acting()
    world.write('a.txt', 'readable')

    const { results, result } = await act([shell('cat a.txt'), shell('touch made')], { sandbox: 'read-only' })

    expect(results[0]).toContain('readable')
    expect(existsSync(join(world.workspace, 'made'))).toBe(false)
    expect(result.denied).toEqual(['shell touch made'])
  })

  test('shows no tool our data, a credential store or its own key, and gives commands no network', async () => {
    const { world, act, settings } = await acting()
    world.setSettings({ ...settings, allowedRoots: [world.root] })
    const secrets = [join(world.dataDir, 'kept'), join(world.home, '.config/gh/hosts.yml')]
    for (const file of secrets) world.write(file, 'NEEDLE secret')
    world.write('a.txt', 'NEEDLE plain')
    symlinkSync(secrets[0], join(world.workspace, 'link'))
    const fetching = `fetch('${world.model.url}').then(() => console.log('reached'), () => console.log('cut off'))`

    const { results } = await act([
      grep(world.root),
      shell(`${process.execPath} -e "${fetching}"`),
      { name: 'Glob', input: { pattern: `${world.home}/.config/gh/*` } },
      ...[...secrets, 'link'].map(read),
      shell(`sh -c 'cat ${secrets.join(' ')} link; env'`),
    ])

    expect(results[0]).toContain('NEEDLE plain')
    expect(results[1]).toContain('cut off')
    expect(results[2]).toContain('You may not read')
    expect(results.at(-1)).toContain('SUBAGENT_SANDBOX=workspace-write')
    expect(results.join('\n')).not.toMatch(new RegExp(`NEEDLE secret|${KEY}|MESSAGING_TOKEN`))
  })

  test('opens a worktree in the data directory, and neither the rest of it nor the repository', async () => {
    const { world, act, settings } = await acting()
    world.setSettings({ ...settings, allowedRoots: [world.root] })
    world.write('a.txt', 'NEEDLE plain')
    commitAll(world)
    const kept = world.write(join(world.dataDir, 'kept'), 'NEEDLE secret')
    const planted = join(world.workspace, '.git/planted')

    const { results, result } = await act(
      [grep('.'), grep(world.root), shell(`sh -c 'echo x > b.txt; cat ${kept}; touch ${planted}'`)],
      { worktree: true },
    )

    expect(results[0]).toContain('NEEDLE plain')
    expect(results.join('\n')).not.toContain('NEEDLE secret')
    expect(existsSync(planted)).toBe(false)
    expect(result.changed_files).toEqual(['b.txt'])
  })

  test('holds for a path with spaces and brackets in it', async () => {
    const { world, act, host, requestsFor } = await acting()
    const home = join(world.workspace, 'my (odd) home')
    world.write(join(home, '.netrc'), 'NEEDLE secret')
    world.write('[id]/a.txt', 'NEEDLE plain')
    await host.close()
    Object.assign(host, await world.server({ env: { HOME: home } }))

    const searched = await act([grep('.'), shell(`sh -c 'cat my*/.netrc'`)])
    await act([shell('touch made')], { cwd: '[id]', sandbox: 'read-only' })

    expect(searched.results[0]).toContain('NEEDLE plain')
    expect(searched.results.join('\n')).not.toContain('NEEDLE secret')
    expect(readdirSync(join(world.workspace, '[id]'))).not.toContain('made')
    const shells = requestsFor('act')
      .at(-1)
      ?.tools.filter((name) => /Bash|shell/.test(name))
    expect(shells).toEqual(['mcp__subagent__shell'])
  })

  test('is off with full access, also for root', async () => {
    const { world, act, requestsFor } = await acting({ settings: { sandbox: 'full-access' } })
    const files = [join(world.root, 'by-tool'), join(world.workspace, '.claude/settings.json')]

    const { result } = await act([
      ...files.map((file) => writeFile(file, '{}')),
      shell('echo x > ../by-shell; echo x > .envrc'),
    ])

    const missing = [...files, join(world.root, 'by-shell'), join(world.workspace, '.envrc')].filter(
      (file) => !existsSync(file),
    )
    expect([missing, result.denied]).toEqual([[], undefined])
    expect(requestsFor('act')[0].tools).toEqual(expect.arrayContaining(['WebFetch', 'WebSearch']))
  })
})

describe('a Claude Code child', () => {
  test('spends no key that was not passed, and says how to log in', async () => {
    const { world, start, send, played, settings } = await stage(claudeCode)
    world.setSettings({ providers: { 'claude-code': { command: claudeProgram() } } })

    const reply = await start('one')

    expect(reply.result, reply.text).toMatchObject({ stop_reason: 'error', output: '' })
    expect(reply.result.diagnostic).toMatch(/claude auth login.*passEnv.*Not logged in/)
    expect(played).toEqual([])
    world.setSettings(settings)
    expect((await send(reply.agent_id, 'two')).result).toMatchObject({ output: 'did two' })
  })

  test.for([
    ['max-tokens', { text: 'cut', finish: 'length' }],
    ['refusal', { finish: 'refusal' }],
    ['error', { status: 401 }],
  ] as const)('ends as %s where Claude Code says success', async ([reason, reply]) => {
    const { start } = await stage(claudeCode, { fail: [reply] }, { env: { CLAUDE_CODE_MAX_RETRIES: '0' } })
    const { result, text } = await start('fail')
    expect(result.stop_reason, text).toBe(reason)
  })

  test('gives the whole of an answer that the output limit and a broken stream cut into pieces', async () => {
    const replies = [
      { text: 'Let me look.', calls: [shell('true')] },
      { text: 'one, ', finish: 'length' as const },
      { text: 'two, ', after: 'stop' as const },
    ]
    const { start } = await stage(claudeCode, { long: [() => replies.shift() ?? 'three'] })
    expect((await start('long')).result).toMatchObject({ stop_reason: 'completed', output: 'one, two, three' })
  })

  test('ends as an error, and can go on, when its program is killed mid-turn', async () => {
    const { world, start, send, requestsFor, settlementOf } = await stage(claudeCode, {
      hang: [{ text: 'so far', after: 'hang' }],
    })
    const { agent_id } = await start('one')
    await send(agent_id, 'hang', {})
    await expect.poll(() => requestsFor('hang')).toHaveLength(1)

    const tree = descendantsOf(await runtimePid(world.dataDir))
    for (const { pid, command } of tree) if (command.startsWith(claudeProgram())) process.kill(pid, 'SIGKILL')

    expect(await settlementOf(agent_id)).toMatchObject({
      stop_reason: 'error',
      diagnostic: expect.stringContaining('SIGKILL'),
    })
    expect((await send(agent_id, 'after')).result).toMatchObject({ output: 'did after' })
    expect(wordsOf(requestsFor('after')[0])).toContain('did one')
  })

  test('ends as an error when the SDK is given a program that prints garbage', async () => {
    const { world, start } = await stage(claudeCode)
    const command = world.write(join(world.root, 'impostor'), '#!/bin/sh\necho "<html> 9.9.9"\n')
    chmodSync(command, 0o755)
    world.setSettings({ providers: { 'claude-code': { command } } })
    expect((await start('any')).result).toMatchObject({
      stop_reason: 'error',
      diagnostic: expect.stringContaining('<html>'),
    })
  })

  test('is stopped at the step limit', async () => {
    const settings = { limits: { maxStepsPerTurn: 3 } }
    const { start, played } = await stage(claudeCode, { loop: [calling(shell('sleep 1'))] }, { settings })
    expect((await start('loop')).result).toMatchObject({ stop_reason: 'limit' })
    expect([3, 4]).toContain(played.length)
  })

  test('never starts blank when its conversation is lost', async () => {
    const { world, start, send, played } = await stage(claudeCode)
    const { agent_id } = await start('one')
    rmSync(join(world.home, '.claude/projects'), { recursive: true })

    const { result } = await send(agent_id, 'two')

    expect(result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringMatching(/^NOT_RESUMABLE: /) })
    expect(played).toHaveLength(1)
  })

  test.for(['an interrupt', 'kill -9 of the runtime'])('leaves nothing of a running command after %s', async (how) => {
    const replies = [calling(shell('touch begun; sleep 100'))]
    const { world, host, start, send, settlementOf, requestsFor } = await stage(claudeCode, {
      work: [() => replies.shift() ?? 'resumed'],
    })
    const { agent_id } = await start('work', { run_in_background: true })
    await expect.poll(() => existsSync(join(world.workspace, 'begun'))).toBe(true)
    const pid = await runtimePid(world.dataDir)
    const tree = descendantsOf(pid)
    expect(tree.map(({ command }) => command).join()).not.toMatch(/Bearer|Play <</)

    if (how === 'an interrupt') await host.call('interrupt_agent', { agent_id })
    else process.kill(pid, 'SIGKILL')

    await expect.poll(() => alive(tree.map((each) => each.pid))).toEqual([])
    await settlementOf(agent_id)
    expect(readdirSync(world.workspace).filter((name) => name !== '.claude')).toEqual(['begun'])
    expect((await send(agent_id, 'after')).result).toMatchObject({ output: 'did after' })
    expect(wordsOf(requestsFor('after')[0])).toContain(cue('work'))
  })

  test('delegates to Codex, which delegates to spawn, and a fourth level is refused', async () => {
    const to = (provider: string, part: string) => ({ provider, prompt: cue(part) })
    const { host, start } = await stage([claudeCode, codex], {
      top: [
        calling(ourTool('subagent', to('codex', 'middle'))),
        calling(ourTool('wait_agent', {})),
        (results) => results.join(),
      ],
      middle: [
        calling(codex.ourTool('report', { output: 'early finding' })),
        calling(codex.ourTool('subagent', to('spawn', 'bottom'))),
        (results) => results[1],
      ],
      bottom: [calling({ name: 'subagent', input: to('spawn', 'deeper') }), ([result]) => result],
    })

    const { result, text } = await start('top')

    expect(result.output, text).toMatch(/early finding.*DEPTH_EXCEEDED/s)
    const { agents } = await host.call('list_agents', { scope: 'descendants' })
    expect(agents).toMatchObject(['claude-code', 'codex', 'spawn'].map((provider, at) => ({ provider, depth: at + 1 })))
  })

  test("runs under Claude Code as the host, with nothing of the host's session", async () => {
    const { world, host, requestsFor } = await stage(
      claudeCode,
      {
        host: [calling(ourTool('subagent', { prompt: cue('look') })), ([result]) => result],
        look: [calling(shell('tr "\\0" "\\n" < /proc/$CLAUDE_PID/environ')), 'looked'],
      },
      { settings: { sandbox: 'full-access', limits: { waitSeconds: 150 } } },
    )
    await host.close()
    const { SUBAGENT_MODEL: _, ...env } = world.env
    const servers = JSON.stringify({ mcpServers: { subagent: { command: process.execPath, args: [SERVER] } } })
    const args = ['-p', cue('host'), '--mcp-config', servers, '--allowedTools', 'mcp__subagent']
    const running = promisify(execFile)(claudeProgram(), [...args, '--permission-mode', 'default'], {
      cwd: world.workspace,
      env,
    })
    running.child.stdin?.end()

    expect((await running).stdout).toMatch(/looked.*claude-code/s)
    const seen = requestsFor('look')[1].messages.findLast(({ role }) => role === 'tool')?.text ?? ''
    const added = [...seen.matchAll(/^(\w+)=/gm)].map(([, name]) => name).filter((name) => !(name in env))
    expect(added.filter((name) => /CLAUDE|AGENT/.test(name) && !name.startsWith('SUBAGENT_')).sort(byName)).toEqual([
      'CLAUDE_AGENT_SDK_VERSION',
      'CLAUDE_CODE_DISABLE_BACKGROUND_TASKS',
      'CLAUDE_CODE_ENTRYPOINT',
      'CLAUDE_CODE_RETRY_WATCHDOG',
      'CLAUDE_CODE_SDK_READS_SESSION_STATE',
      'CLAUDE_ENV_FILE',
    ])
  })
})
