// Where programs keep logins. The path policy hides these, and nothing copies them into a worktree.
import { isAbsolute, join } from 'node:path'
import { packageFolders } from '../util/app-package.ts'
import { variable } from '../util/environment.ts'
import { userFolders } from '../util/user-folders.ts'
import { dataPlaces } from '../util/windows-data-dir.ts'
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

/** What an Electron application keeps of its login, in its folder. */
const APP_LOGINS = [
  ...['config.json', 'Cookies', 'Network', 'Local Storage'].map((name) => `Claude/${name}`),
  ...['Code', 'Cursor'].map((name) => `${name}/User/globalStorage/state.vscdb`),
]

const ON_MAC = [
  ...['Cookies', 'HTTPStorages', 'Group Containers/2BUA8C4S2C.com.1password'].map((name) => `Library/${name}`),
  ...[...APP_LOGINS, 'Vivaldi', 'com.operasoftware.Opera', 'Google/Chrome Beta', 'Google/Chrome Canary'].map(
    (name) => `Library/Application Support/${name}`,
  ),
  '.zsh_sessions',
  '.bash_sessions',
]

/** In %APPDATA% and %LOCALAPPDATA%. */
const ON_WINDOWS = {
  config: [
    ...APP_LOGINS,
    ...'gcloud gnupg postgresql/pgpass.conf MySQL/.mylogin.cnf terraform.d/credentials.tfrc.json'.split(' '),
    ...'NuGet/NuGet.Config Microsoft/Credentials Microsoft/Protect Microsoft/Crypto Microsoft/Vault'.split(' '),
    ...'Microsoft/Windows/PowerShell/PSReadLine Mozilla subagent-mcp/config.json'.split(' '),
    'GitHub CLI',
    'Opera Software',
  ],
  data: [
    ...'github-copilot 1Password .IdentityService Microsoft/Credentials Microsoft/Vault Microsoft/TokenBroker'.split(
      ' ',
    ),
    ...['Google/Chrome', 'Google/Chrome Beta', 'Google/Chrome SxS', 'Chromium', 'Microsoft/Edge', 'Vivaldi']
      .concat('BraveSoftware/Brave-Browser')
      .map((name) => `${name}/User Data`),
  ],
}

/** Windows has several places for our data directory, and another host may use one of the others. */
const IN_DATA_DIR = ['workspaces', 'backups', 'builds', 'run', 'launch']

/** Variables that name a whole store. */
const NAMED_BY = ['GH_CONFIG_DIR', 'CLOUDSDK_CONFIG', 'AZURE_CONFIG_DIR', 'GNUPGHOME']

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
  const named = NAMED_BY.flatMap((name) => variable(env, name) ?? []).filter((folder) => isAbsolute(folder))
  return [...new Set([...commonStores(home, env), ...systemStores(home, env), ...named])]
}

function systemStores(home: string, env: Context['env']): string[] {
  if (process.platform === 'darwin') return ON_MAC.map((store) => join(home, store))
  const packaged = packageFolders(env, home)
  if (!packaged) return []
  const ours = [env, {}]
    .flatMap((each) => Object.values(dataPlaces(each, home) ?? {}))
    .flatMap((dataDir) => IN_DATA_DIR.map((name) => join(dataDir, name)))
  const theirs = [userFolders(env, home), userFolders({}, home), packaged].flatMap(({ config, data }) => [
    ...ON_WINDOWS.config.map((store) => join(config, store)),
    ...ON_WINDOWS.data.map((store) => join(data, store)),
  ])
  return [...theirs, ...ours]
}

function commonStores(home: string, env: Context['env']): string[] {
  return [...LOGINS, ...BROWSER_PROFILES].flatMap((store) => [
    join(home, store),
    ...MOVED_BY.flatMap(([name, prefix, subfolder]) => {
      const folder = variable(env, name)
      return folder && store.startsWith(prefix) ? [join(folder, subfolder, store.slice(prefix.length))] : []
    }),
  ])
}
