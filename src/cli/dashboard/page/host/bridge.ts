// Speaks the MCP Apps protocol with the host. The extension's own client would more than double the page.

import type { McpUiHostContext, McpUiInitializeRequest, McpUiInitializeResult } from '@modelcontextprotocol/ext-apps'
import { JSONRPCClient, JSONRPCServer, JSONRPCServerAndClient } from 'json-rpc-2.0'
import { useEffect, useState } from 'preact/hooks'

/** Longer than any route takes, and than a host waits for its server. */
const REQUEST_MS = 75_000

export interface ToolResult {
  content?: { text?: string }[]
  isError?: boolean
}

/** What the host has said, and what follows from it. */
export interface HostState {
  context: McpUiHostContext
  /** The arguments and the result of the call that this view belongs to. */
  input?: Record<string, unknown>
  result?: ToolResult
  isOnScreen: boolean
  /** Another view was opened after this one. */
  isSuperseded: boolean
  isTornDown: boolean
}

export let host: HostState = { context: {}, isOnScreen: false, isSuperseded: false, isTornDown: false }
const changes = new EventTarget()

export function update(change: Partial<HostState>): void {
  host = { ...host, ...change }
  changes.dispatchEvent(new Event('change'))
}

export function useHost(): HostState {
  const [state, setState] = useState(host)
  useEffect(() => {
    const follow = (): void => setState(host)
    changes.addEventListener('change', follow)
    follow()
    return () => changes.removeEventListener('change', follow)
  }, [])
  return state
}

// A view is not told its host's origin.
const peer = new JSONRPCServerAndClient(
  new JSONRPCServer(),
  new JSONRPCClient((message) => parent.postMessage(message, '*')),
)

export async function ask<Result>(method: string, params: object): Promise<Result> {
  return peer.timeout(REQUEST_MS).request(method, params)
}

export function tell(method: string, params: object): void {
  peer.notify(method, params)
}

export async function shakeHands(version: string): Promise<void> {
  addEventListener('message', ({ source, data }) => {
    if (source === parent && data?.jsonrpc === '2.0') void peer.receiveAndSend(data).catch(() => {})
  })
  peer.addMethod('ping', () => ({}))
  peer.addMethod('ui/notifications/tool-input', (params) => update({ input: params.arguments }))
  peer.addMethod('ui/notifications/tool-result', (result) => update({ result }))
  peer.addMethod('ui/notifications/host-context-changed', (changed) =>
    update({ context: { ...host.context, ...changed } }),
  )
  peer.addMethod('ui/resource-teardown', () => {
    update({ isTornDown: true })
    return {}
  })
  const hello: McpUiInitializeRequest['params'] = {
    appInfo: { name: 'subagent-mcp', version },
    appCapabilities: { availableDisplayModes: ['inline', 'fullscreen'] },
    protocolVersion: '2026-01-26',
  }
  const { hostContext } = await ask<McpUiInitializeResult>('ui/initialize', hello)
  update({ context: { ...hostContext, ...host.context } })
  tell('ui/notifications/initialized', {})
}
