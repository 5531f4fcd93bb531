/** The page is an MCP App in a host's conversation, and not a tab that `ui` serves. Its user may have no terminal. */
export const IN_HOST = document.documentElement.classList.contains('in-host')
