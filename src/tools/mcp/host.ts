import { setImmediate, setTimeout } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import type { Service } from '../../runtime/contract/api.ts'
import type { Context, Settings } from '../../runtime/contract/settings.ts'
import { INSTRUCTIONS, namedTools, BUILT_IN_TOOLS } from '../catalog.ts'
import type { ToolDefinition } from '../definition.ts'
import { ToolDispatcher } from '../dispatcher.ts'
import { type ServedTool, serveTools } from './adapter.ts'
import { hostWaitSeconds } from './timeouts.ts'

const ROOTS_TIMEOUT_MS = 5000

export interface Root {
  service: Service
  context(): Promise<Context>
  /** Absent while they are broken. The tools are listed anyway, so that a call can show the error. */
  settings(): Settings | undefined
}

export interface ServedHost {
  /** The host's root folders. */
  roots(): Promise<string[]>
  /** Resolves when the notices of all sent results are marked read, or after `ms`. */
  drained(ms: number): Promise<void>
}

function localPath(uri: string): string | undefined {
  try {
    return fileURLToPath(uri)
  } catch {
    // A root on another machine must not hide the rest.
    return undefined
  }
}

/** Serves the tools to a host, as the root of its workspace. */
export async function serveHost(transport: Transport, root: Root): Promise<ServedHost> {
  // The SDK cancels every pending call when its transport closes, but a lost connection must stop no child.
  let isOpen = true
  const { onclose } = transport
  transport.onclose = () => {
    isOpen = false
    onclose?.()
  }
  const dispatcher = new ToolDispatcher({
    service: root.service,
    cancelStops: () => isOpen,
    context: () => root.context(),
    waitSeconds: ({ settings }, { progress }) =>
      settings.limits.waitSeconds ?? hostWaitSeconds(server.getClientVersion()?.name, progress !== undefined),
  })
  const served = (definitions: readonly ToolDefinition[]): ServedTool[] =>
    definitions.map((tool) => ({ ...dispatcher.serve(tool), title: tool.title, outputSchema: tool.outputSchema }))
  const seven = served(BUILT_IN_TOOLS)
  let lastGood: Settings | undefined
  const tools = (): ServedTool[] => {
    // A named agent's tool stays while the settings are broken, so that calling it shows what is wrong.
    lastGood = root.settings() ?? lastGood
    return [...seven, ...served(lastGood ? namedTools(lastGood) : [])]
  }
  const server = await serveTools(transport, { tools, instructions: INSTRUCTIONS })
  return {
    async roots() {
      if (!server.getClientCapabilities()?.roots) return []
      const { roots } = await server.listRoots(undefined, { timeout: ROOTS_TIMEOUT_MS })
      return roots.flatMap(({ uri }) => localPath(uri) ?? [])
    },
    drained: (ms) => Promise.race([setImmediate().then(() => dispatcher.drained()), setTimeout(ms)]),
  }
}
