// Builds the Agent SDK's options for one turn.

import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { MAX_NESTED } from '../guarded-entries.ts'
import { finishingRule } from '../in-process/structured-output.ts'
import { policyOf } from '../policy.ts'
import type { Command } from '../subprocess/program.ts'
import type { Commands } from './commands.ts'
import { guardOptions } from './guard.ts'
import type { Kept } from './kept.ts'
import { KEEP_RETRYING } from './outage.ts'
import { type CommandProtection, protectFromCommands } from './protection.ts'
import type { TurnRecorder } from './recorder.ts'
import { deniedByRule, shellSandbox, whyNoShell } from './sandbox.ts'
import { builtInTools, TOOL_SERVER_NAME } from './tools.ts'

export interface WorkerConfig {
  launch: Launch
  command: Command
  /** The variables that the provider's settings pass to the program. */
  passEnv: readonly string[]
  /** Prepares them when it is first called. */
  commands: () => Commands
}

interface TurnInputs {
  turn: Turn
  kept: Kept
  hasOurShell: boolean
  recorder: TurnRecorder
  toolServer: { url: string; token: string }
  /** Writes a file that lasts for the turn, where no command can change it, and returns its path. */
  write: (name: string, text: string) => string
}

/**
 * In effect no limit. Claude Code's default would end a wait for children after a minute; our own time limits apply
 * instead.
 */
const CALL_TIMEOUT_MS = 2 ** 31 - 1

/** Leaves out the options that name the conversation and that start the program. */
export async function turnOptions(
  { launch, command: { env }, passEnv, commands }: WorkerConfig,
  { turn, kept, hasOurShell, recorder, toolServer, write }: TurnInputs,
): Promise<{ options: JsonObject; protection?: CommandProtection }> {
  const { cwd, model, effort, persona } = launch.descriptor
  const { rules, withheld, preferences, guidance } = kept
  const scope = { cwd, sandbox: launch.sandbox, context: launch.context }
  const policy = policyOf(scope)
  const wanted = builtInTools(launch, rules)
  const confined = launch.sandbox !== 'full-access' && wanted.includes('Bash')
  const noShellCause = confined ? whyNoShell(scope, policy, env) : undefined
  if (noShellCause && !hasOurShell) turn.record({ type: 'note', text: `It had no shell: ${noShellCause}.` })
  const found = wanted.includes('Bash') && !noShellCause ? await protectFromCommands(launch, policy) : undefined
  const isTooLarge = found?.isTooLarge || withheld.unreadable.length + withheld.unwritable.length > MAX_NESTED
  // Our own shell then runs every command.
  const protection = isTooLarge && hasOurShell ? undefined : found
  const tools = wanted.filter((tool) => tool !== 'Bash' || protection)
  recorder.onResult = (id) => void protection?.placeholders.release(id)
  const append = [launch.instructions, guidance.text, persona, finishingRule(turn.output)].filter(Boolean).join('\n\n')

  const options = {
    cwd,
    model,
    effort,
    env: {
      ...KEEP_RETRYING,
      ...env,
      // The user's default, if it is in this variable, would win over the option.
      ...(effort && { CLAUDE_CODE_EFFORT_LEVEL: effort }),
      // A command that outlived its call would start a turn that nobody asked for.
      CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: '1',
      // Claude Code runs this in each command's shell, inside the sandbox.
      ...(protection && { CLAUDE_ENV_FILE: write('environment.sh', commands().script()) }),
    },
    // With a snapshot, a resumed conversation would keep the text about a sandbox or a schema that no longer applies.
    systemPrompt: { type: 'preset', preset: 'claude_code', append, snapshot: false },
    verbatimPrompts: true,
    includePartialMessages: true,
    tools,
    ...guardOptions(scope, { tools, rules, guidance, recorder, placeholders: protection?.placeholders }),
    strictMcpConfig: true,
    mcpServers: {
      [TOOL_SERVER_NAME]: {
        type: 'http',
        url: toolServer.url,
        headers: { Authorization: `Bearer ${toolServer.token}` },
        alwaysLoad: true,
        timeout: CALL_TIMEOUT_MS,
      },
    },
    // Load no settings files: a repository's can run commands, and the user's can widen the sandbox. See `kept`.
    settingSources: [],
    // Send both on stdin: other users can read a command line, and the servers include our token.
    mcpServersDelivery: 'initialize',
    settingsDelivery: 'initialize',
    settings: {
      ...preferences,
      autoMemoryEnabled: false,
      disableClaudeAiConnectors: true,
      // Claude Code would run git in the repository, outside the sandbox, and add the output to the prompt.
      includeGitInstructions: false,
      attribution: { commit: '', pr: '' },
      permissions: { deny: [...deniedByRule(policy).map((path) => `Read(/${path})`), ...rules.forClaude(withheld)] },
    },
    ...(confined &&
      protection && {
        sandbox: shellSandbox(scope, policy, {
          env,
          passEnv,
          readOnlyPaths: protection.readOnlyPaths,
          temporary: commands().temporary,
        }),
      }),
  }
  return { options, protection }
}
