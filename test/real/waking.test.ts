// Each real host, in its terminal interface, with what the built `setup --hook` installed.
import { expect, test } from 'vitest'
import { WILL_BE_WOKEN } from '../../src/cli/wake/conversations.ts'
import { WAKE_MESSAGE } from '../../src/cli/wake/waiter.ts'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { shellQuote } from '../../src/runtime/util/text.ts'
import { gate } from '../support/gate.ts'
import { descendantsOf } from '../support/processes.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { claudeProgram } from './claude-code.ts'
import { ALL_HOSTS, isHost, setUp, toolResults } from './hosts.ts'
import { installed } from './installed.ts'

const TERMINALS = {
  'claude-code': () => [claudeProgram(), '--permission-mode', 'default'],
  codex: () => [installed('codex/node_modules/.bin/codex'), '--disable', 'daemon_auto_start'],
  gemini: () => [installed('gemini/node_modules/.bin/gemini'), '-m', 'gemini-2.5-flash'],
  opencode: () => [installed('opencode/node_modules/.bin/opencode')],
}

const count = (request: ModelRequest, text: string) => JSON.stringify(request.body).split(text).length - 1
// Slow enough that `ps` leaves the programs some of the machine.
const until = (value) => expect.poll(value, { interval: 250 })

test.each(Object.keys(TERMINALS))(
  'an idle %s is woken once, with a pointer, across a kill of the runtime',
  async (name) => {
    const { call } = ALL_HOSTS[name]
    const release = gate()
    let last = ''
    const { world, start } = await setUp(name, ['--hook'], {
      child: async () => (await release.pass(), 'the late answer'),
      host(request) {
        const results = toolResults(request)
        if (results.length === 0)
          return { calls: [call('subagent', { prompt: 'alpha', description: 'its label', run_in_background: true })] }
        const command = /exactly this command: (.*?--conversation [\w-]+)/.exec(results.at(-1))?.[1]
        if (command) return { calls: [{ name: 'run_shell_command', input: { command, is_background: true } }] }
        if (count(request, 'the late answer') > 0) return (last = 'FINISHED')
        return count(request, WAKE_MESSAGE) ? { calls: [call('wait_agent', { timeout_seconds: 0 })] } : (last = 'IDLE')
      },
    })
    const line = `stty cols 130 rows 45; exec ${TERMINALS[name]().map(shellQuote).join(' ')}`
    const { host, output } = start(['script', '--quiet', '--command', line, '/dev/null'], {
      TERM: 'xterm-256color',
      ...(name === 'codex' && { PATH: `${installed('codex/node_modules/.bin')}:${process.env.PATH}` }),
    })
    const asked = () => world.model.requests.filter(isHost)
    const ours = () => descendantsOf(host.pid).filter(({ command }) => /server\.js(?! --shared-runtime)/.test(command))

    await until(ours).not.toEqual([])
    // A host may drop what is typed while it starts, or answer before its servers have connected.
    await expect.poll(async () => (await type(), asked().length), { interval: 2000 }).toBeGreaterThan(0)
    async function type() {
      if (asked().length > 0) return
      const before = output().length
      host.stdin.write('go')
      await until(() => output().length).toBeGreaterThan(before)
      await until(() => output().length).toBeGreaterThan(before)
      host.stdin.write('\r')
    }
    await until(() => last).toBe('IDLE')
    expect(toolResults(asked().at(-1))[0]).toContain(name === 'gemini' ? 'you will be woken' : WILL_BE_WOKEN)
    process.kill((await runtimeStatus(world.dataDir)).pid, 'SIGKILL')
    release.open()

    await until(() => last).toBe('FINISHED')
    const [woken, read] = asked().slice(-2)
    expect(count(woken, 'the late answer')).toBe(0)
    expect(count(woken, 'its label')).toBe(count(asked()[1], 'its label'))
    expect(count(read, WAKE_MESSAGE)).toBe(1)
    await until(() => ours().filter(({ command }) => command.includes(' wake '))).toEqual([])
  },
)
