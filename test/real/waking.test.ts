// Each real host, in its terminal interface, with what the built `setup --hook` installed.
import { expect, test } from 'vitest'
import { START_WAITING, WILL_BE_WOKEN } from '../../src/cli/wake/conversations.ts'
import { WAKE_MESSAGE } from '../../src/cli/wake/waiter.ts'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { shellQuote } from '../../src/runtime/util/text.ts'
import { gate } from '../support/gate.ts'
import { alive, descendantsOf } from '../support/processes.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { claudeProgram } from './claude-code.ts'
import { ALL_HOSTS, isHost, setUp, toolResults } from './hosts.ts'
import { installed } from './installed.ts'

const TERMINALS = {
  'claude-code': () => [claudeProgram(), '--permission-mode', 'default'],
  codex: () => [installed('codex/node_modules/.bin/codex'), '--disable', 'daemon_auto_start', 'go'],
  gemini: () => [installed('gemini/node_modules/.bin/gemini'), '-m', 'gemini-2.5-flash', '-i', 'go'],
  opencode: () => [installed('opencode/node_modules/.bin/opencode'), '--prompt', 'go'],
}

const count = (request: ModelRequest, text: string) => JSON.stringify(request.body).split(text).length - 1
// Slow enough that `ps` leaves the programs some of the machine.
const until = (value, interval = 250) => expect.poll(value, { interval })

test.each(Object.keys(TERMINALS))(
  'an idle %s is woken once, with a pointer, across a kill of the runtime, and leaves no waiter when it quits',
  async (name) => {
    const { call } = ALL_HOSTS[name]
    const gates = { alpha: gate(), never: gate() }
    let [last, reads] = ['', 0]
    const { world, start } = await setUp(name, ['--hook'], {
      child: async ({ task }) => (await gates[task].pass(), 'the late answer'),
      host(request) {
        const results = toolResults(request)
        const delegation = (prompt: string) => call('subagent', { prompt, run_in_background: true })
        if (results.length === 0) return { calls: Object.keys(gates).map(delegation) }
        const command = /exactly this command: (.*?--conversation [\w-]+)/.exec(JSON.stringify(request.body))?.[1]
        if (results.at(-1).includes(START_WAITING))
          return { calls: [{ name: 'run_shell_command', input: { command, is_background: true } }] }
        if (count(request, WAKE_MESSAGE) > reads)
          return (reads++, { calls: [call('wait_agent', { timeout_seconds: 0 })] })
        return (last = reads === 0 ? 'IDLE' : 'FINISHED')
      },
    })
    const line = `stty cols 130 rows 45; exec ${TERMINALS[name]().map(shellQuote).join(' ')}`
    const withCodex = name === 'codex' && { PATH: `${installed('codex/node_modules/.bin')}:${process.env.PATH}` }
    const { host } = start(['script', '--quiet', '--command', line, '/dev/null'], {
      TERM: 'xterm-256color',
      ...withCodex,
    })
    const asked = () => world.model.requests.filter(isHost)
    const ours = () => descendantsOf(host.pid).filter(({ command }) => /server\.js($|'? wake)/.test(command))

    // Claude Code answers a prompt without waiting for its servers, and drops what is typed while it starts.
    let keys = 0
    const type = () => asked().length > 0 || (host.stdin.write(keys++ % 2 ? '\r' : 'go'), false)
    if (name === 'claude-code') await until(type, 1000).toBe(true)
    await until(() => last).toBe('IDLE')
    expect(toolResults(asked().at(-1))[0]).toContain(name === 'gemini' ? START_WAITING : WILL_BE_WOKEN)
    process.kill((await runtimeStatus(world.dataDir)).pid, 'SIGKILL')
    gates.alpha.open()

    await until(() => last).toBe('FINISHED')
    const woken = asked().find((request) => count(request, WAKE_MESSAGE) > 0)
    expect(count(woken, 'the late answer')).toBe(0)
    expect(toolResults(asked().at(-1)).join()).toContain('the late answer')

    // The server, and except under Codex a waiter for the child that never ends.
    await until(() => ours().length).toBeGreaterThan(name === 'codex' ? 0 : 1)
    // The host too, which writes to its home as it quits.
    const program = descendantsOf(host.pid).filter(({ command }) => command.includes(TERMINALS[name]()[0]))
    const pids = [...ours(), ...program].map(({ pid }) => pid)
    // As when its window is closed.
    host.kill('SIGKILL')
    await until(() => alive(pids)).toEqual([])
    expect(count(asked().at(-1), WAKE_MESSAGE)).toBe(1)
  },
)
