// The tools that an MCP host gets, acting as the parent of its workspace's agents.
import { setImmediate, setTimeout } from 'node:timers/promises'
import { SdkError } from '@modelcontextprotocol/server'
import type { Service } from '../../runtime/contract/api.ts'
import type { Context, Settings } from '../../runtime/contract/settings.ts'
import { HostApprovals } from '../approvals.ts'
import { builtInTools, INSTRUCTIONS, namedTools } from '../catalog.ts'
import type { ToolDefinition } from '../definition.ts'
import { ToolDispatcher } from '../dispatcher.ts'
import { type Doctor, withDoctorScope } from '../doctor-scope.ts'
import { landAgent } from '../land-agent.ts'
import { listAgents } from '../list-agents.ts'
import { rosterOf, withRoster } from '../roster.ts'
import type { Waking } from '../waking.ts'
import type { ServedTool, ToolSet } from './adapter.ts'
import type { App } from './app.ts'
import { HostForms } from './forms.ts'
import { hostWaitSeconds } from './timeouts.ts'

export interface HostConnection {
  service: Service
  context(): Promise<Context>
  /** Undefined while the settings are invalid. The tools are listed anyway, so that a call can show the error. */
  settings(): Settings | undefined
  namesInAgentFiles(): Promise<string[]>
}

export interface HostTools extends ToolSet {
  /** Resolves when the notices of all sent results are marked read, or after `ms`. */
  drained(ms: number): Promise<void>
}

export function hostTools(
  connection: HostConnection,
  { waking, app, doctor }: { waking?: Waking; app?: App; doctor?: Doctor } = {},
): HostTools {
  const dispatcher = new ToolDispatcher({
    service: connection.service,
    waking,
    approvals: new HostApprovals(connection.service),
    // The SDK also aborts a call whose connection closes, with an error of its own. That must stop no child.
    // On HTTP, revision 2026-07-28 cancels by closing the connection, so there a cancel only ends the wait.
    cancelStops: ({ signal }) => !(signal.reason instanceof SdkError),
    context: () => connection.context(),
    canLand: ({ settings }) => builtInTools(settings).includes(landAgent),
    waitSeconds: ({ settings }, { client, progress }) =>
      settings.limits.waitSeconds ?? hostWaitSeconds(client, progress !== undefined),
  })
  const served = (definitions: readonly ToolDefinition[]): ServedTool[] =>
    definitions.map((definition) => {
      const { title, outputSchema, showsView } = definition
      const tool = { ...dispatcher.serve(definition), title, outputSchema, showsView }
      return doctor && definition === listAgents ? withDoctorScope(tool, doctor) : tool
    })
  let lastValid: Settings | undefined
  let fromFiles: string[] = []
  let roster: { settings: Settings; text: string } | undefined
  return {
    instructions: INSTRUCTIONS,
    app,
    async refresh() {
      fromFiles = await connection.namesInAgentFiles().catch(() => fromFiles)
      roster = undefined
    },
    forms: new HostForms(),
    tools() {
      // A named agent's tool stays while the settings are invalid, so that calling it shows what is wrong.
      lastValid = connection.settings() ?? lastValid
      if (!lastValid) return served(builtInTools(undefined))
      if (roster?.settings !== lastValid) roster = { settings: lastValid, text: rosterOf(lastValid, fromFiles) }
      return withRoster(served([...builtInTools(lastValid), ...namedTools(lastValid)]), roster.text)
    },
    drained: (ms) => Promise.race([setImmediate().then(() => dispatcher.drained()), setTimeout(ms)]),
  }
}
