// Vendors retire models, so they are named here alone.

/** The models that Claude Code's short names stand for. */
export const MODEL_ALIASES = {
  haiku: 'claude-haiku-5-5',
  sonnet: 'claude-sonnet-5-6',
  opus: 'claude-opus-5-6',
  fable: 'claude-fable-5-2',
}

/** The model that messages and the manual give as an example. */
export const EXAMPLE_MODEL = `anthropic/${MODEL_ALIASES.sonnet}`
