// The ACP agents that can also be our host. Their readers load on first use.

import type { HostReader } from '../../runtime/contract/conversation.ts'

export const HOSTS: HostReader[] = [
  {
    knows: ({ client }) => client === 'gemini-cli-mcp-client',
    read: async (call) => (await import('./gemini-host.ts')).readGeminiHost(call),
  },
  {
    knows: ({ client }) => client === 'opencode',
    read: async (call) => (await import('./opencode-host.ts')).readOpencodeHost(call),
  },
]
