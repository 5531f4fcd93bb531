// The names that our hook shares with the server. It cannot wait for zod to load.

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
