/** The model that messages and the manual give as an example. Vendors retire models, so it is named here alone. */
export const EXAMPLE_MODEL = 'anthropic/claude-sonnet-5-6'
