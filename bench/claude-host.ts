// A session of the real Claude Code, whose scripted model makes the tool calls that it is given.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { installed } from '../test/real/installed.ts'
import { alive, descendantsOf } from '../test/support/processes.ts'
import type { ModelRequest, Reply, Script } from '../test/support/scripted-model.ts'
import { type Rig, SERVER } from './rig.ts'

export interface ToolCall {
  name: string
  input: object
}

/** From a call until the host's model has what it waits for. */
export interface Exchange {
  ms: number
  /** The results and notifications that the host's model was given. */
  heard: string
  /** Those, and the call's arguments. */
  chars: number
}

const PATIENCE_MS = 180_000

/** It has both its own `Workflow` and our server. `child` answers the agents of either. */
export function startClaudeHost(rig: Rig, child: Script, { flags = [] as string[], env = {} } = {}) {
  const servers = { mcpServers: { subagent: { command: process.execPath, args: [SERVER] } } }
  const args = [
    ['-p', '--input-format=stream-json', '--output-format=stream-json', '--verbose', '--permission-mode=default'],
    ['--allowedTools=Workflow,mcp__subagent', `--mcp-config=${JSON.stringify(servers)}`],
    flags,
  ]
  const host = spawn(installed('claude-code/node_modules/.bin/claude'), args.flat(), {
    cwd: rig.cwd,
    env: { ...rig.env, ...env },
    stdio: ['pipe', 'ignore', 'inherit'],
  })
  const exited = once(host, 'exit')
  let answer: (request: ModelRequest) => Reply = () => 'ok'
  rig.model.script = (request) => (request.tools.includes('Workflow') ? answer : child)(request)

  return {
    /** Ends once what the host's model has heard matches `until`. */
    exchange: (call: ToolCall, until: RegExp) =>
      new Promise<Exchange>((resolve, reject) => {
        let heard = ''
        const fail = () => reject(new Error(`${call.name} never gave ${until}, only: ${heard.slice(0, 2000)}`))
        const timer = setTimeout(fail, PATIENCE_MS).unref()
        answer = ({ messages: before }) => {
          const began = performance.now()
          answer = ({ messages }) => {
            const news = messages.slice(before.length).filter(({ role }) => role !== 'assistant')
            heard = news.map(({ text }) => text).join('')
            if (!until.test(heard)) return 'I will wait.'
            clearTimeout(timer)
            answer = () => 'ok'
            resolve({ ms: performance.now() - began, heard, chars: JSON.stringify(call.input).length + heard.length })
            return 'Done.'
          }
          return { calls: [call] }
        }
        host.stdin.write(`${JSON.stringify({ type: 'user', message: { role: 'user', content: 'Use a workflow.' } })}\n`)
      }),
    async quit() {
      host.stdin.end()
      await exited
    },
    /** With our server, and the runtime if that started it. */
    async kill(...others: number[]) {
      const pids = [host.pid as number, ...descendantsOf(host.pid as number).map(({ pid }) => pid), ...others]
      for (const pid of alive(pids)) process.kill(pid, 'SIGKILL')
      await exited
    },
  }
}

export type ClaudeHost = ReturnType<typeof startClaudeHost>
