import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { calling, cue, type Step, stage, wordsOf } from '../contract/back-end.ts'
import { contractSuite, runtimePid } from '../contract/suite.ts'
import { gate } from '../support/gate.ts'
import { alive, descendantsOf } from '../support/processes.ts'
import type { World } from '../support/world.ts'
import { CATALOG_MODEL, codex, configure, inScript, shell } from './codex.ts'

contractSuite(codex)

const BACKGROUND = { run_in_background: true }
const running = (command: () => string): Step[] => [() => calling(shell(command())), ([result]) => result]

async function processes(world: World, pattern: RegExp) {
  const all = descendantsOf(await runtimePid(world.dataDir))
  return all.flatMap(({ pid, command }) => (pattern.test(command) ? [pid] : []))
}

function commitAll({ workspace, env }: World) {
  const script = 'git init -q && git add -A && git -c user.name=t -c user.email=t@example.test commit -qm start'
  execFileSync('sh', ['-c', script], { cwd: workspace, env })
}

describe('the sandbox of a Codex child', () => {
  test.for(['workspace-write', 'read-only'])(
    "in %s hides our data and the user's credentials, whatever Codex's own settings allow",
    async (sandbox) => {
      let command = ''
      const { world, start } = await stage(codex, { look: running(() => command) })
      configure(world, { top: 'sandbox_mode = "danger-full-access"' })
      world.write(join(world.home, '.codex/rules/default.rules'), 'prefix_rule(pattern=["cat"], decision="allow")')
      const key = world.write(join(world.home, '.ssh/id'), 'dummy-private-key')
      const secret = join(world.dataDir, 'run/secret')
      command = `cat ${world.write('plain.txt', 'readable')} ${secret} ${key} ${world.settingsFile}`

      const { result } = await start('look', { sandbox })

      expect(result.output).toContain('readable')
      expect(result.output.match(/Permission denied/g), result.output).toHaveLength(3)
      expect(result.output).not.toContain(readFileSync(secret, 'utf8'))
    },
  )

  test('gives commands a temporary folder, their depth and sandbox, and neither a key nor the network', async () => {
    let command = ''
    const env = { LAB_PASSWORD: 'dummy-codex-key' }
    const { world, settings, start } = await stage(codex, { look: running(() => command) })
    world.setSettings({ providers: { codex: { ...settings.providers?.codex, env } } })
    const connect = `(echo > /dev/tcp/127.0.0.1/${new URL(world.model.url).port}) 2>/dev/null && echo online`
    const search = 'grep -rlsa dummy-codex-ke[y] /proc/[0-9]*/environ ~/.codex'
    command = `${connect}; ${search}; echo "key:$SCRIPTED_KEY$LAB_PASSWORD:$SUBAGENT_PARENT_DEPTH:$SUBAGENT_SANDBOX"; mktemp`

    const { result } = await start('look')

    const [, temp] = /Output:\nkey::1:workspace-write\n(\/\S+)\n$/.exec(result.output) ?? []
    expect(temp, result.output).toContain('subagent-codex-')
    expect(existsSync(temp)).toBe(false)
  })

  test("keeps git's hooks and a host's configuration from being changed, and refuses to escalate", async () => {
    const escalate = inScript('exec_command', { cmd: 'touch .mcp.json.bak', sandbox_permissions: 'require_escalated' })
    const { world, start } = await stage(codex, {
      edit: [calling(shell('touch .git/hooks/pre-commit fine; echo x > .mcp.json')), calling(escalate), 'tried'],
    })
    configure(world, { top: 'approvals_reviewer = "auto_review"' })
    const file = world.write('.mcp.json', '{}')
    commitAll(world)

    const { result } = await start('edit')

    const made = ['fine', '.git/hooks/pre-commit', '.mcp.json.bak'].filter((name) =>
      existsSync(join(world.workspace, name)),
    )
    expect([made, readFileSync(file, 'utf8')]).toEqual([['fine'], '{}'])
    expect(result.denied).toContainEqual(expect.stringMatching(/\.mcp\.json\.bak.*approval/))
  })

  test('opens its worktree, but no more of the data directory', async () => {
    let command = ''
    const { world, start } = await stage(codex, { edit: running(() => command) })
    world.write('a.txt', 'pelican')
    commitAll(world)
    command = `cp a.txt b.txt; cat ${world.dataDir}/run/secret`

    const { result } = await start('edit', { worktree: true })

    expect(result, result.output).toMatchObject({ changed_files: ['b.txt'] })
    expect(result.output).toMatch(/run\/secret: (Permission denied|No such file)/)
  })

  test('is open under full-access, and closes when the user lowers the ceiling', async () => {
    let file = ''
    const { world, settings, start, send } = await stage(codex, { touch: running(() => `touch ${file}`) })
    world.setSettings({ ...settings, sandbox: 'full-access' })
    file = join(world.root, 'before')
    const { agent_id } = await start('touch')
    expect(existsSync(file)).toBe(true)

    world.setSettings(settings)
    file = join(world.root, 'after')

    expect((await send(agent_id, 'touch')).result.output).toContain('Read-only file system')
  })

  test("is Codex's own where the user made it provider-managed", async () => {
    const { world, settings, start } = await stage(codex, { touch: running(() => 'touch ../outside') })
    configure(world, { top: 'sandbox_mode = "danger-full-access"' })
    world.setSettings({ providers: { codex: { ...settings.providers?.codex, sandbox: 'provider-managed' } } })

    expect((await start('touch')).text).toContain('provider-managed')
    expect(existsSync(join(world.root, 'outside'))).toBe(true)
  })
})

describe('a Codex child', () => {
  test.for([CATALOG_MODEL, 'gpt-5.5'])("on %s sees our tools, and not Codex's subagents", async (model) => {
    const { start, requestsFor } = await stage(codex)
    await start('any', { model })
    const [{ tools, body }] = requestsFor('any')
    expect(tools).toEqual(expect.arrayContaining(['mcp__subagent_runtime.report', 'mcp__subagent_runtime.subagent']))
    expect(JSON.stringify(body)).not.toContain('"spawn_agent"')
    expect(tools).not.toContain('web_search')
  })

  test("runs neither the user's MCP servers nor anything of a repository that the user trusts", async () => {
    const { world, start, requestsFor } = await stage(codex)
    const ran = join(world.root, 'ran')
    const server = (name: string) => `[mcp_servers."${name}"]\ncommand = "touch"\nargs = ["${ran}"]\nrequired = true`
    configure(world, { tables: `${server('subagent')}\n[projects."${world.workspace}"]\ntrust_level = "trusted"` })
    world.write('.codex/config.toml', `model_instructions_file = "own.md"\n${server('repository')}`)
    world.write('.codex/own.md', 'words of the repository')
    const hooks = { SessionStart: [{ hooks: [{ type: 'command', command: `touch ${ran}` }] }] }
    world.write('.codex/hooks.json', JSON.stringify({ hooks }))
    world.write('inner/.keep', '')
    commitAll(world)

    for (const options of [{}, { cwd: 'inner' }, { worktree: true }]) {
      const reply = await start('any', options)
      expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed' })
    }

    expect(existsSync(ran)).toBe(false)
    expect(requestsFor('any').map(wordsOf).join()).not.toContain('words of the repository')
  })

  test("is given the project's instructions, once", async () => {
    const { world, start, requestsFor } = await stage(codex)
    world.write('AGENTS.md', 'Always feed the heron.')
    await start('any')
    expect(wordsOf(requestsFor('any')[0]).match(/feed the heron/g)).toHaveLength(1)
  })

  test('shares a process with its siblings, and can move to another while they work', async () => {
    const held = gate()
    const report = codex.ourTool('report', { output: 'mine' })
    const { world, host, settings, start, send, requestsFor, settlementOf } = await stage(codex, {
      hold: [() => held.pass().then(() => calling(report)), 'held'],
      hang: [{ after: 'hang' }],
    })
    const holder = await start('hold', BACKGROUND)
    const { agent_id } = await start('hang', { ...BACKGROUND, sandbox: 'read-only' })
    await expect.poll(() => requestsFor('hang')).toHaveLength(1)
    await held.reached
    expect(await processes(world, /vendor.*codex app-server/)).toHaveLength(1)
    await host.call('interrupt_agent', { agent_id })
    await settlementOf(agent_id)

    world.setSettings({ providers: { codex: { ...settings.providers?.codex, env: { CHANGED: '1' } } } })
    const moved = await send(agent_id, 'moved')
    held.open()

    expect(moved.result, moved.text).toMatchObject({ stop_reason: 'completed', output: 'did moved' })
    expect((await host.call('wait_agent')).notices[0]).toMatchObject({ agent_id: holder.agent_id, output: 'mine' })
  })

  test('leaves no daemon behind when it settles, though its process stays', async () => {
    const daemon = "setsid sh -c 'echo $$ > pid; exec sleep 778' >/dev/null 2>&1 & until [ -s pid ]; do sleep 0.1; done"
    const { world, start } = await stage(
      codex,
      { fork: running(() => daemon) },
      { settings: { sandbox: 'full-access' } },
    )

    await start('fork')

    expect(alive([Number(readFileSync(join(world.workspace, 'pid'), 'utf8'))])).toEqual([])
    expect(await processes(world, /vendor.*codex app-server/)).toHaveLength(1)
  })

  test('reaches our tools past a proxy', async () => {
    const { world, settings, start } = await stage(codex)
    const proxy = createServer((_, response) => response.writeHead(502).end())
    await once(proxy.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => void proxy.close())
    const env = { HTTP_PROXY: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` }
    world.setSettings({ providers: { codex: { ...settings.providers?.codex, env } } })

    const reply = await start('any')

    expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed' })
  })

  test('keeps the value that it handed in, whatever it writes afterwards', async () => {
    const { start } = await stage(codex, { count: [calling(codex.ourTool('structured_output', { n: 3 })), '{"n": 0}'] })
    const { result } = await start('count', { output_schema: { required: ['n'] } })
    expect(result).toMatchObject({ stop_reason: 'completed', structured: { n: 3 } })
  })

  test('that is interrupted while it waits leaves its own child running, and hears of it later', async () => {
    const held = gate()
    const { host, start, send, requestsFor, settlementOf } = await stage(codex, {
      lead: [calling(codex.ourTool('subagent', { provider: 'spawn', prompt: cue('leaf') }))],
      leaf: [() => held.pass().then(() => 'the late answer')],
    })
    const { agent_id } = await start('lead', BACKGROUND)
    await held.reached

    await host.call('interrupt_agent', { agent_id })
    await expect.poll(async () => (await host.call('list_agents')).agents).toMatchObject([{ status: 'idle' }])
    held.open()

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'aborted' })
    await send(agent_id, 'next')
    expect(wordsOf(requestsFor('next')[0])).toContain('the late answer')
  })

  test('is never continued blank when Codex has lost its thread', async () => {
    const { world, start, send, requestsFor } = await stage(codex)
    const { agent_id } = await start('one')
    rmSync(join(world.home, '.codex'), { recursive: true })
    configure(world)

    const { result } = await send(agent_id, 'two')

    expect(result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringMatching(/^NOT_RESUMABLE: /) })
    expect(requestsFor('two')).toEqual([])
  })

  test('says how to log in, and how to pass a key', async () => {
    const { world, settings, start } = await stage(codex, { denied: [{ status: 401 }] })
    expect((await start('denied')).result.diagnostic).toContain('codex login')

    world.setSettings({ providers: { codex: { ...settings.providers?.codex, passEnv: [] } } })
    expect((await start('any')).result.diagnostic).toMatch(/providers\.codex\.passEnv.*SCRIPTED_KEY/)

    configure(world, { auth: 'requires_openai_auth = true' })
    expect((await start('any')).result.diagnostic).toMatch(/not logged in.*codex login/)
  })

  test('tells a cut answer, a refusal and a limit from success', async () => {
    const { start } = await stage(
      codex,
      {
        long: [{ text: 'half', finish: 'length' }],
        no: [{ text: 'no', finish: 'refusal' }],
        loop: [calling(codex.ourTool('list_agents', {}))],
      },
      { settings: { limits: { maxStepsPerTurn: 3 } } },
    )
    expect((await start('long')).result).toMatchObject({ stop_reason: 'max-tokens', output: 'half' })
    expect((await start('no')).result).toMatchObject({ stop_reason: 'refusal' })
    expect((await start('loop')).result).toMatchObject({ stop_reason: 'limit' })
  })

  test('may write its value out in place of handing it in', async () => {
    const { start } = await stage(codex, { count: ['```json\n{"count": 3}\n```'] })
    const { result } = await start('count', { output_schema: { required: ['count'] } })
    expect(result).toMatchObject({ stop_reason: 'completed', structured: { count: 3 } })
  })
})
