// The manifest of the Claude Desktop extension.
import { execSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { EXAMPLE_MODEL } from '../src/runtime/contract/example-model.ts'
import { EXTENSION_NAME, EXTENSION_VARIABLE, FORM } from '../src/runtime/contract/extension-form.ts'
import { PLATFORMS } from './ripgreps.js'

/** Whoever builds the extension has a registry that its users can reach, or else sets npm_config_registry. */
function ownRegistry() {
  const { origin, pathname } = new URL(
    process.env.npm_config_registry ?? execSync('npm config get registry', { encoding: 'utf8' }).trim(),
  )
  return origin + pathname
}

// Claude Desktop passes a field with no answer and no default as its placeholder.
const text = (description) => ({ type: 'string', description, default: '' })
const box = (description) => ({ type: 'boolean', description, default: false })

const QUESTIONS = {
  folder: { type: 'directory', description: 'The folder that subagents may read and change.', required: true },
  model: text(
    `As endpoint/model id, such as ${EXAMPLE_MODEL}. Leave it empty if Claude Code or Codex is installed and logged in.`,
  ),
  key: { ...text("The key for that model's endpoint."), sensitive: true },
  base_url: text('Only if that model is behind a gateway or on a server of your own: the address of its API.'),
  provider: text('With no model, claude-code or codex. Leave it empty for Claude Code if it is logged in, else Codex.'),
  domains: text('The sites that subagents may reach, with commas between them, such as example.com, *.example.org.'),
  approvals: box('A subagent that needs another folder or website asks you in the conversation, and waits.'),
  windows_commands: box(
    'Windows has no sandbox for commands. With this, subagents that may write run tests and checks in Git Bash or PowerShell, with all your rights. On macOS they run in a sandbox either way.',
  ),
  settings: text(
    'Any other setting, as JSON, such as {"limits": {"maxCostPerDay": 5}}. It overrides the settings file.',
  ),
  sdk_registry: {
    ...text(
      "Subagents on Claude Code need the Claude Agent SDK, which is under Anthropic's terms and not included. It is downloaded once from this npm registry, and checked. Empty this to forbid that.",
    ),
    default: ownRegistry(),
  },
  data_folder: {
    ...text('Where transcripts and worktrees are kept. Leave it empty unless a message asks for another.'),
    type: 'directory',
  },
}

const { name, version, description, license, engines } = JSON.parse(readFileSync('package.json', 'utf8'))
const fields = Object.entries(FORM)

export const manifest = {
  manifest_version: '0.3',
  name,
  display_name: EXTENSION_NAME,
  version,
  description,
  license,
  icon: 'icon.png',
  author: { name: 'The subagent-mcp authors' },
  server: {
    type: 'node',
    entry_point: 'dist/server.js',
    mcp_config: {
      command: 'node',
      args: ['${__dirname}/dist/server.js'],
      env: {
        [EXTENSION_VARIABLE]: '1',
        ...Object.fromEntries(fields.map(([key, { variable }]) => [variable, `\${user_config.${key}}`])),
      },
    },
  },
  user_config: Object.fromEntries(fields.map(([key, { title }]) => [key, { title, ...QUESTIONS[key] }])),
  tools_generated: true,
  compatibility: { platforms: PLATFORMS, runtimes: { node: engines.node } },
}
