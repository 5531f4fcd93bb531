import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { FINISH_WITH_OUTPUT } from '../in-process/structured-output.ts'
import { policyOf } from '../policy.ts'
import { briefingOf } from '../subprocess/briefing.ts'
import type { Command } from '../subprocess/program.ts'
import { type Commands, watchCommands } from './commands.ts'
import { guardOptions } from './guard.ts'
import type { Recorder } from './recorder.ts'
import { ruledOut, shellSandbox, whyNoShell } from './sandbox.ts'
import { builtInTools, SERVER } from './tools.ts'

export interface Setting {
  launch: Launch
  command: Command
  /** The variables that the provider's settings pass to the program. */
  passed: readonly string[]
}

/** Our own clocks end a wait on children. Claude's would do so after a minute. */
const CALL_TIMEOUT_MS = 2 ** 31 - 1

/** The SDK's options for one turn, less those that name the conversation and start the program. */
export async function planTurn(
  { launch, command: { env }, passed }: Setting,
  { turn, recorder, way }: { turn: Turn; recorder: Recorder; way: { url: string; token: string } },
): Promise<{ options: JsonObject; commands?: Commands }> {
  const { cwd, model } = launch.descriptor
  const scope = { cwd, sandbox: launch.sandbox, context: launch.context }
  const policy = policyOf(scope)
  const wanted = builtInTools(launch)
  const confined = launch.sandbox !== 'full-access' && wanted.includes('Bash')
  const noShell = confined ? whyNoShell(scope, policy, env) : undefined
  if (noShell) turn.record({ type: 'note', text: `It had no shell: ${noShell}.` })
  const tools = wanted.filter((tool) => !(noShell && tool === 'Bash'))
  const commands = tools.includes('Bash') ? await watchCommands(launch, policy) : undefined
  const append = [await briefingOf(launch, turn), turn.output && FINISH_WITH_OUTPUT].filter(Boolean).join('\n\n')

  const options = {
    cwd,
    model,
    // A command that outlived its call would start a turn that nobody asked for.
    env: { ...env, CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: '1' },
    // A snapshot would keep telling it of a sandbox or a schema that no longer applies.
    systemPrompt: { type: 'preset', preset: 'claude_code', append, snapshot: false },
    verbatimPrompts: true,
    includePartialMessages: true,
    tools,
    ...guardOptions(scope, tools, recorder),
    strictMcpConfig: true,
    mcpServers: {
      [SERVER]: {
        type: 'http',
        url: way.url,
        headers: { Authorization: `Bearer ${way.token}` },
        alwaysLoad: true,
        timeout: CALL_TIMEOUT_MS,
      },
    },
    // A repository's settings run commands, and the user's can widen the sandbox.
    settingSources: [],
    // On stdin, since other users can read a command line.
    mcpServersDelivery: 'initialize',
    settingsDelivery: 'initialize',
    settings: {
      autoMemoryEnabled: false,
      disableClaudeAiConnectors: true,
      // It would run git in the repository, outside the sandbox, and put the output before the prompt.
      includeGitInstructions: false,
      attribution: { commit: '', pr: '' },
      permissions: { deny: ruledOut(policy).map((path) => `Read(/${path})`) },
    },
    ...(confined && commands && { sandbox: shellSandbox(scope, policy, { env, passed, closed: commands.closed }) }),
  }
  return { options, commands }
}
