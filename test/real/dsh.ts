import type { BackEnd } from '../contract/back-end.ts'
import { installed } from './installed.ts'

const pathWith = (node: string) => `${installed('dsh/node_modules/.bin')}:${node}:/usr/bin:/bin`

export const dsh: BackEnd = {
  provider: 'dsh',
  setUp: (world) => ({
    settings: { providers: { dsh: { sandbox: 'provider-managed', passEnv: ['DEEPSEEK_API_KEY'] } } },
    env: {
      PATH: pathWith(installed('node24/bin')),
      TMPDIR: world.home,
      DEEPSEEK_API_KEY: 'dummy-deepseek-key',
      DEEPSEEK_BASE_URL: world.model.url,
      DEEPSEEK_SEARCH_BASE_URL: world.model.url,
    },
  }),
  // Its own sandbox lets it write in the temporary directory, where these workspaces are.
  can: {
    continue: false,
    resume: false,
    persona: false,
    outputSchema: true,
    sandbox: false,
    usage: true,
    changedFiles: true,
  },
  model: { ask: 'deepseek-v4-pro', seen: 'deepseek-v4-pro' },
  ourTool: (name, input) => ({ name: `mcp__sub__${name}`, input }),
  writeFile: (file_path, content) => ({ name: 'write', input: { file_path, content } }),
  shell: (command) => ({ name: 'bash', input: { command, description: 'A test' } }),
}
