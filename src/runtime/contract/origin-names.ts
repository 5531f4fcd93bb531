// What our hook and plugin share with the server. The hook cannot wait for zod to load.

/** The argument that our hook or plugin adds to a call. No model is offered it, and no tool sees it. */
export const ORIGIN_ARGUMENT = '_subagent_origin'

/** The command that Gemini CLI runs as that hook. */
export const ORIGIN_COMMAND = 'origin'

/** Those that send Gemini CLI's requests elsewhere: with an API key, on Vertex AI, and with a sign-in. */
export const GEMINI_URL_VARIABLES = [
  'GOOGLE_GEMINI_BASE_URL',
  'GOOGLE_VERTEX_BASE_URL',
  'CODE_ASSIST_ENDPOINT',
] as const

/** Those of them that are set, each cut to its origin, since a URL may hold a key. */
export function geminiAddresses(env: Record<string, string | undefined>): Record<string, string> {
  const set = GEMINI_URL_VARIABLES.map((name) => [name, env[name] ?? ''] as const).filter(([, url]) => url)
  return Object.fromEntries(set.map(([name, url]) => [name, URL.canParse(url) ? new URL(url).origin : '']))
}

/** By provider: the variable that gives opencode an address where its configuration has none. */
export const OPENCODE_URL_VARIABLES: Record<string, string> = {
  anthropic: 'ANTHROPIC_BASE_URL',
  openai: 'OPENAI_BASE_URL',
}

/** Our plugin sets it to opencode's own path. It is run, so it must not come in an argument that a model can write. */
export const OPENCODE_PATH_VARIABLE = 'SUBAGENT_OPENCODE_PATH'
