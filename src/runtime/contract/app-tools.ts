// The two tools that only a host with MCP Apps gets.

export const SHOW_AGENTS = 'show_agents'
/** The view's own way to its server. */
export const APP_TOOL = 'agents_view'
