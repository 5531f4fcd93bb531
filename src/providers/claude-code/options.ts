// Builds the Agent SDK's options for one turn.

import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Turn } from '../../runtime/contract/provider.ts'
import { MAX_TIMER_MS } from '../../runtime/util/in-time.ts'
import { finishingRule } from '../in-process/structured-output.ts'
import type { TurnAccess } from './access.ts'
import type { Confinement, WorkerConfig } from './confinement.ts'
import { guardOptions } from './guard.ts'
import type { Kept } from './kept.ts'
import { KEEP_RETRYING } from './outage.ts'
import type { TurnRecorder } from './recorder.ts'
import { builtInTools, TOOL_SERVER_NAME } from './tools.ts'

interface TurnInputs {
  turn: Turn
  kept: Kept
  access: TurnAccess
  confinement: Confinement
  recorder: TurnRecorder
  /** Why the shell that we lend cannot run. */
  noShell?: string
  /** Is awaited between tool calls and the model request that follows them. */
  beforeRequest: () => Promise<void>
  toolServer: { url: string; token: string }
  /** Writes a file that lasts for the turn, where no command can change it, and returns its path. */
  write: (name: string, text: string) => string
}

/** Leaves out the options that name the conversation and that start the program. */
export async function turnOptions(
  { launch, command: { env }, commands }: WorkerConfig,
  { turn, kept, access, confinement, recorder, beforeRequest, toolServer, write, noShell }: TurnInputs,
): Promise<JsonObject> {
  const { cwd, model, effort, persona } = launch.descriptor
  const { rules, withheld, preferences, guidance } = kept
  const wanted = builtInTools(access.scope(), launch.descriptor.toolFilter, rules)
  const { permissions, sandbox } = await confinement.begin(withheld, wanted.includes('Bash'))
  const tools = wanted.filter((tool) => tool !== 'Bash' || confinement.hasBash)
  recorder.onResult = (id) => confinement.afterCall(id)
  const append = [
    launch.instructions,
    !confinement.hasBash && noShell,
    guidance.text,
    persona,
    finishingRule(turn.output),
  ]
    .filter(Boolean)
    .join('\n\n')

  return {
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
      ...(confinement.hasBash && { CLAUDE_ENV_FILE: write('environment.sh', commands(access.scope()).script()) }),
    },
    // With a snapshot, a resumed conversation would keep the text about a sandbox or a schema that no longer applies.
    systemPrompt: { type: 'preset', preset: 'claude_code', append, snapshot: false },
    verbatimPrompts: true,
    includePartialMessages: true,
    tools,
    ...guardOptions({ tools, rules, guidance, recorder, access, confinement, beforeRequest }),
    strictMcpConfig: true,
    mcpServers: {
      [TOOL_SERVER_NAME]: {
        type: 'http',
        url: toolServer.url,
        headers: { Authorization: `Bearer ${toolServer.token}` },
        alwaysLoad: true,
        // Also its limit for a silent call. A child may wait for hours, and our own time limits apply instead.
        timeout: MAX_TIMER_MS,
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
      permissions,
    },
    ...(sandbox && { sandbox }),
  }
}
