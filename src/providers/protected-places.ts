// The names and places from which a program outside the sandbox takes commands or rights.

import { join, sep } from 'node:path'
import { claudeDesktopFolders } from '../runtime/contract/config-files.ts'
import type { Environment } from '../runtime/util/environment.ts'
import { foldPath } from '../runtime/util/path-spellings.ts'

/** By name, since Documents may be moved to OneDrive or another drive, and renamed in the user's language. */
const ON_WINDOWS = [
  'windowspowershell',
  'documents/powershell',
  'powershell/profile.ps1',
  'microsoft.powershell_profile.ps1',
  'microsoft.vscode_profile.ps1',
  'start menu/programs/startup',
  '.wslconfig',
]

/** Files and folders, at any depth, from which git, a host, an agent or a shell takes commands or rights. */
export const PROTECTED_NAMES: readonly string[] = [
  '.git .gitconfig .gitmodules .githooks .husky .config/git',
  '.agents .claude .claude.json .codex .continue .copilot .cursor .dsh .gemini .kiro .roo .windsurf',
  '.opencode opencode.json opencode.jsonc .config/opencode .config/subagent-mcp',
  '.mcp.json claude_desktop_config.json .github/agents .github/hooks .idea .vscode .zed',
  '.profile .bashrc .bash_aliases .bash_login .bash_logout .bash_profile .cshrc .kshrc .tcshrc',
  '.zlogin .zlogout .zprofile .zshenv .zshrc .config/fish .envrc .ripgreprc',
]
  .flatMap((group) => group.split(' '))
  .concat(process.platform === 'win32' ? ON_WINDOWS : [])

/** In the home, what runs at the user's next login or in each new shell. */
export const STARTED_AT_LOGIN: readonly string[] = [
  ...'.config/autostart .config/environment.d .config/systemd .config/powershell .bashrc.d .oh-my-zsh .xprofile'.split(
    ' ',
  ),
  'Library/LaunchAgents',
  'Library/Application Support/iTerm2/Scripts',
]

/** The protected name that a path has in it, if any. */
export function protectedNameIn(path: string): string | undefined {
  // Windows ignores a stream name, and dots and spaces at the end of a name.
  const names = foldPath(path)
    .split(sep)
    .map((name) => name.replace(/:.*|(?<![. ])[. ]+$/s, ''))
  // Hosts keep checkouts of a project inside their own folders.
  const spelled = `/${names.join('/')}/`.replace(/\/\.(claude|codex|cursor|windsurf)\/worktrees(?=\/)/g, '')
  return PROTECTED_NAMES.find((name) => spelled.includes(`/${name}/`))
}

/** The code that Claude Desktop runs. */
export function desktopPrograms(env: Environment): string[] {
  return claudeDesktopFolders(env).flatMap((folder) =>
    ['Claude Extensions', 'claude-code'].map((name) => join(folder, name)),
  )
}
