// Packs dist/ as a Claude Desktop extension, for this machine's platform: ripgrep is a native program.
import { execFileSync, execSync } from 'node:child_process'
import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { EXAMPLE_MODEL } from '../src/runtime/contract/example-model.ts'
import { BESIDE } from './bundle.js'

const { name, version, description, license, engines } = JSON.parse(readFileSync('package.json', 'utf8'))
const manifest = {
  manifest_version: '0.3',
  name,
  display_name: 'Subagents',
  version,
  description,
  license,
  author: { name: 'The subagent-mcp authors' },
  server: {
    type: 'node',
    entry_point: 'dist/server.js',
    mcp_config: {
      command: 'node',
      args: ['${__dirname}/dist/server.js'],
      env: {
        SUBAGENT_WORKSPACE: '${user_config.folder}',
        SUBAGENT_MODEL: '${user_config.model}',
        SUBAGENT_MODEL_KEY: '${user_config.key}',
      },
    },
  },
  user_config: {
    folder: {
      type: 'directory',
      title: 'Folder',
      description: 'The folder that subagents may read and change.',
      required: true,
    },
    model: {
      type: 'string',
      title: 'Model',
      description: `As endpoint/model id, such as ${EXAMPLE_MODEL}. Leave it empty to use your Claude Code or Codex login.`,
      default: '',
    },
    key: {
      type: 'string',
      title: 'API key',
      description: "The key for that model's endpoint.",
      sensitive: true,
      default: '',
    },
  },
  tools_generated: true,
  compatibility: { platforms: [process.platform], runtimes: { node: engines.node } },
}

const selector = BESIDE.map((each) => `:root > [name=${each}], :root > [name=${each}] *`).join(', ')
const project = join(realpathSync('node_modules'), '..')
const packages = JSON.parse(execSync(`npm query "${selector}"`, { cwd: project, encoding: 'utf8' }))

const stage = mkdtempSync(join(tmpdir(), 'mcpb-'))
try {
  for (const path of ['dist', 'LICENSE', ...packages.map(({ location }) => location)]) {
    cpSync(path, join(stage, path), { recursive: true, filter: (from) => from !== join('dist', 'types') })
  }
  writeFileSync(join(stage, 'package.json'), JSON.stringify({ name, version, type: 'module' }))
  writeFileSync(join(stage, 'manifest.json'), JSON.stringify(manifest, null, 2))
  const output = resolve(process.argv[2] ?? `${name}-${version}.mcpb`)
  execFileSync(process.execPath, ['node_modules/@anthropic-ai/mcpb/dist/cli/cli.js', 'pack', stage, output])
  console.log(output)
} finally {
  rmSync(stage, { recursive: true, force: true })
}
