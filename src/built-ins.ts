// The real providers and tools, for a runtime and for its runners.

import { namedAgent, namedAgents, namesInAgentFiles } from './config/named-agents.ts'
import { defaultProvider, externalKinds } from './providers/external.ts'
import { inProcessProviders } from './providers/in-process/providers.ts'
import { sandboxes } from './providers/sandboxes.ts'
import { scripts, workflowDriver } from './providers/workflow/provider.ts'
import type { JobPorts, Toolkit } from './runtime/jobs/toolkit.ts'
import { childTools, reportSetup, toolNames } from './tools/child.ts'
import { createChildToolServer } from './tools/mcp/child-tool-server.ts'

export const jobPorts: JobPorts = {
  childTools: (child, sandbox) => childTools(child, sandbox, namesInAgentFiles),
  toolNames,
  namedAgents,
  namedAgent,
  defaultProvider,
  sandboxes,
  scripts,
}

export function registerBuiltIns({ registry, setups }: Pick<Toolkit, 'registry' | 'setups'>): void {
  for (const provider of inProcessProviders()) registry.register(provider)
  for (const kind of externalKinds(createChildToolServer())) registry.registerKind(kind)
  registry.registerDriver(workflowDriver)
  setups.register(reportSetup)
}
