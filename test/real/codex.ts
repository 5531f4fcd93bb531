import { join } from 'node:path'
import type { BackEnd, Call } from '../contract/back-end.ts'
import type { World } from '../support/world.ts'
import { installed } from './installed.ts'

/** In Codex's catalog. Such a model gets other tools than an unknown one, and ours only when they are forced on it. */
export const CATALOG_MODEL = 'gpt-6.3-astra'

/** That model reaches Codex's own tools through a script. */
export const inScript = (tool: string, input: unknown): Call => ({
  name: 'exec',
  custom: true,
  input: `const result = await tools.${tool}(${JSON.stringify(input)}); text(result.output ?? result)`,
})

export const shell = (cmd: string) => inScript('exec_command', { cmd, login: false, yield_time_ms: 30_000 })

/** A response that hangs inside its message. Codex logs one that is closed, also if the response goes on. */
export const halfAMessage = (delta: string) => ({
  after: 'hang' as const,
  frames: [
    { type: 'response.created', response: { id: 'cut' } },
    {
      type: 'response.output_item.added',
      output_index: 0,
      item: { type: 'message', id: 'cut', role: 'assistant', content: [] },
    },
    { type: 'response.output_text.delta', item_id: 'cut', output_index: 0, content_index: 0, delta },
  ],
})

/** Writes the user's config.toml, with `top` among its first keys and `tables` after its last. */
export function configure(
  world: World,
  { top = '', auth = 'env_key = "SCRIPTED_KEY"', tables = '', features = '', retries = 0 } = {},
) {
  world.write(
    join(world.home, '.codex/config.toml'),
    `${top}
    model = "${CATALOG_MODEL}"
    model_provider = "scripted"
    check_for_update_on_startup = false
    analytics.enabled = false
    features = { plugins = false, apps = false, remote_plugin = false${features} }
    [model_providers.scripted]
    name = "scripted"
    base_url = "${world.model.url}/v1"
    ${auth}
    wire_api = "responses"
    request_max_retries = 0
    stream_max_retries = ${retries}
    ${tables}`,
  )
}

export const codex = {
  provider: 'codex',
  setUp(world) {
    configure(world)
    const command = installed('codex/node_modules/.bin/codex')
    return {
      settings: { providers: { codex: { command, passEnv: ['SCRIPTED_KEY'] } } },
      // Codex makes no helper programs for a home that lies in the temporary directory.
      env: { SCRIPTED_KEY: 'dummy-codex-key', TMPDIR: join(world.write(join(world.root, 'tmp/.keep'), ''), '..') },
    }
  },
  can: {
    steer: true,
    continue: true,
    persona: true,
    outputSchema: true,
    sandbox: true,
    usage: true,
    changedFiles: true,
  },
  model: { ask: 'gpt-5.5', seen: 'gpt-5.5' },
  ourTool: (name, input) => ({ namespace: 'mcp__subagent_runtime', name, input }),
  writeFile: (path, content) =>
    inScript('apply_patch', `*** Begin Patch\n*** Add File: ${path}\n+${content.trimEnd()}\n*** End Patch`),
  shell,
} satisfies BackEnd
