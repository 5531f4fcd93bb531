import type { BackEnd } from './back-end.ts'

export const spawn: BackEnd = {
  provider: 'spawn',
  // The loop cuts a prompt that its model's context cannot hold.
  setUp: () => ({ settings: { endpoints: { compatible: { contextTokens: 1_000_000 } } } }),
  can: {
    continue: true,
    steer: true,
    finishCalls: true,
    persona: true,
    outputSchema: true,
    sandbox: true,
    usage: true,
    changedFiles: true,
  },
  model: { ask: 'compatible/other', seen: 'other' },
  ourTool: (name, input) => ({ name, input }),
  writeFile: (path, content) => ({ name: 'write_file', input: { path, content } }),
}
