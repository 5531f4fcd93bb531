import { dirname, join } from 'node:path'
import { rgPath } from '@vscode/ripgrep'
import type { BackEnd } from '../contract/back-end.ts'
import type { World } from '../support/world.ts'
import { installed } from './installed.ts'

/** The user's own configuration of an opencode that knows only the scripted model. */
export function writeOpencodeConfig(world: World, more: object = {}) {
  const model = { limit: { context: 1_000_000, output: 8000 } }
  const able = {
    ...model,
    reasoning: true,
    modalities: { input: ['text', 'image', 'pdf'], output: ['text'] },
    cost: { input: 10, cache_read: 1, output: 100 },
  }
  const mock = {
    npm: '@ai-sdk/openai-compatible',
    options: { baseURL: `${world.model.url}/v1`, apiKey: 'dummy' },
    models: { scripted: model, other: model, 'gpt-5': model, able },
  }
  const config = { model: 'mock/scripted', share: 'disabled', provider: { mock }, ...more }
  world.write(join(world.home, '.config/opencode/opencode.json'), JSON.stringify(config))
}

export const opencode: BackEnd = {
  provider: 'opencode',
  setUp(world) {
    writeOpencodeConfig(world)
    return {
      settings: { providers: { opencode: { sandbox: 'provider-managed' } } },
      env: {
        // Without ripgrep on its PATH it would download one.
        PATH: `${installed('opencode/node_modules/.bin')}:${dirname(rgPath)}:${world.env.PATH}`,
        TMPDIR: world.home,
        OPENCODE_DISABLE_MODELS_FETCH: '1',
        OPENCODE_DISABLE_DEFAULT_PLUGINS: '1',
        OPENCODE_DISABLE_LSP_DOWNLOAD: '1',
        // It tries to install its plugin library at each start.
        npm_config_registry: world.model.url,
      },
    }
  },
  can: { continue: true, persona: false, outputSchema: true, sandbox: true, usage: true, changedFiles: true },
  model: { ask: 'mock/other', seen: 'other' },
  ourTool: (name, input) => ({ name: `sub_${name}`, input }),
  writeFile: (filePath, content) => ({ name: 'write', input: { filePath, content } }),
  shell: (command) => ({ name: 'bash', input: { command, description: 'A test' } }),
}
