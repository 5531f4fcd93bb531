// Where programs keep logins. The path policy hides these, and nothing copies them into a worktree.
import { join } from 'node:path'
import type { Context } from './settings.ts'

/** In the home. The hosts' configuration files are hidden as well: see `config-files.ts`. */
const LOGINS = [
  '.ssh .gnupg .password-store .netrc _netrc .git-credentials .pgpass .my.cnf .vault-token',
  '.aws .azure .kube .oci .docker/config.json .terraform.d/credentials.tfrc.json',
  '.npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml',
  '.claude/.credentials.json .codex/auth.json .codex/.credentials.json .gemini/oauth_creds.json .gemini/mcp-oauth-tokens.json',
  '.dsh/.credentials.yaml .dsh/.env .cache/huggingface/token .bash_history .zsh_history',
  '.config/gcloud .config/gh .config/git/credentials .config/github-copilot .config/op',
  '.local/share/keyrings .local/share/opencode/auth.json .local/share/opencode/mcp-auth.json Library/Keychains',
].flatMap((group) => group.split(' '))

/** Besides cookies and passwords, they hold the dashboard's address, whose token can approve a child's request. */
const BROWSER_PROFILES = [
  ...['chromium', 'google-chrome', 'microsoft-edge', 'BraveSoftware', 'vivaldi', 'mozilla'].map(
    (name) => `.config/${name}`,
  ),
  ...'.mozilla snap/firefox snap/chromium Library/Safari Library/Containers/com.apple.Safari'.split(' '),
  ...['org.mozilla.firefox', 'org.chromium.Chromium', 'com.google.Chrome'].map((name) => `.var/app/${name}`),
  ...['Google/Chrome', 'Chromium', 'Microsoft Edge', 'BraveSoftware', 'Arc', 'Firefox'].map(
    (name) => `Library/Application Support/${name}`,
  ),
]

/** Variables that move some of those stores: [name, the prefix that it replaces, the subfolder under its value]. */
const MOVED_BY = [
  ['XDG_CONFIG_HOME', '.config/', ''],
  ['XDG_DATA_HOME', '.local/share/', ''],
  ['CLAUDE_CONFIG_DIR', '.claude/', ''],
  ['CODEX_HOME', '.codex/', ''],
  ['DSH_HOME', '.dsh/', ''],
  ['GEMINI_CLI_HOME', '.gemini/', '.gemini'],
] as const

export function credentialStores(home: string, env: Context['env']): string[] {
  return [...LOGINS, ...BROWSER_PROFILES].flatMap((store) => [
    join(home, store),
    ...MOVED_BY.flatMap(([variable, prefix, subfolder]) => {
      const folder = env[variable]?.trim()
      return folder && store.startsWith(prefix) ? [join(folder, subfolder, store.slice(prefix.length))] : []
    }),
  ])
}
