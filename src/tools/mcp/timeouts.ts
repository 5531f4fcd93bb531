/** Claude Desktop, Cursor's CLI and the SDK's own client give up at 60 s. */
const UNKNOWN_HOST_SECONDS = 45

/** How long a call may wait, by the host's `clientInfo.name`: its default timeout, less a margin. */
export function hostWaitSeconds(host: string | undefined, sendsProgress: boolean): number {
  switch (host ?? '') {
    // No timeout to speak of. After 120 s it moves the call to the background, and wakes its model with the result.
    case 'claude-code':
      return 1500
    case 'codex-mcp-client':
      return 280
    case 'gemini-cli-mcp-client':
      return 570
    // 60 s, but progress extends that.
    case 'opencode':
      return sendsProgress ? 600 : UNKNOWN_HOST_SECONDS
    default:
      return UNKNOWN_HOST_SECONDS
  }
}
