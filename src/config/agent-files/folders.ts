// Finds the agent files of Claude Code, Codex, Copilot, Cursor, opencode and Gemini CLI.

import { readdirSync, realpathSync, type Stats, statSync } from 'node:fs'
import { basename, join } from 'node:path'
import { errnoOf, messageOf } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { variable } from '../../runtime/util/environment.ts'
import { isShortage } from '../../runtime/util/errno.ts'
import { homeOf, nameIn } from '../../runtime/util/paths.ts'
import { withSpare } from '../../runtime/util/shortage.ts'
import type { Dialect } from './tool-names.ts'

/** A link in a repository may lead to the whole disk. */
const MAX_ENTRIES = 10_000
/** Matches translations such as README.de.md, but not an agent such as readme-writer.md. */
const README = /^readme([._-][a-z]{2}([_-][a-z]{2})?)?\.md$/i

export interface FileProblem {
  file: string
  message: string
}

export interface AgentFile {
  file: string
  stats: Stats
  dialect: Dialect
  /** The agent's name if the file gives none. */
  name: string
}

/** In order of precedence: the project's folders, then the user's. */
function foldersOf({ workspace, env }: Context): [Dialect, string][] {
  const home = homeOf(env)
  const userFolder = (name: string, folder: string): string => variable(env, name) ?? join(home, folder)
  const opencode = join(userFolder('XDG_CONFIG_HOME', '.config'), 'opencode')
  return [
    ['claude', join(workspace, '.claude/agents')],
    ['codex', join(workspace, '.codex/agents')],
    ['copilot', join(workspace, '.github/agents')],
    ['cursor', join(workspace, '.cursor/agents')],
    ['opencode', join(workspace, '.opencode/agents')],
    ['opencode', join(workspace, '.opencode/agent')],
    ['gemini', join(workspace, '.gemini/agents')],
    ['claude', join(userFolder('CLAUDE_CONFIG_DIR', '.claude'), 'agents')],
    ['codex', join(userFolder('CODEX_HOME', '.codex'), 'agents')],
    ['copilot', join(home, '.copilot/agents')],
    ['cursor', join(home, '.cursor/agents')],
    ['opencode', join(opencode, 'agents')],
    ['opencode', join(opencode, 'agent')],
    ['gemini', join(home, '.gemini/agents')],
  ]
}

function walk(folder: string, seen: Set<string>, problems: FileProblem[]): [string, Stats][] {
  const files: [string, Stats][] = []
  const queue = [folder]
  for (const path of queue) {
    try {
      const stats = statSync(path)
      const real = realpathSync.native(path)
      if (seen.has(real)) continue
      seen.add(real)
      if (stats.isFile()) files.push([path, stats])
      const names = stats.isDirectory()
        ? withSpare(() => readdirSync(path)).filter((name) => !name.startsWith('.'))
        : []
      if (queue.length + names.length <= MAX_ENTRIES) queue.push(...names.sort().map((name) => join(path, name)))
      else
        problems.push({
          file: path,
          message: `${folder} holds more than ${MAX_ENTRIES} entries, so this folder was not read. Move what is no agent file elsewhere.`,
        })
    } catch (error) {
      if (isShortage(error)) throw error
      const isAbsent = path === folder && ['ENOENT', 'ENOTDIR'].includes(errnoOf(error) ?? '')
      if (!isAbsent)
        problems.push({ file: path, message: `It cannot be read (${messageOf(error)}). Mend or remove it.` })
    }
  }
  return files
}

export function findAgentFiles(context: Context): { files: AgentFile[]; problems: FileProblem[] } {
  const seen = new Set<string>()
  const problems: FileProblem[] = []
  const files = foldersOf(context).flatMap(([dialect, folder]) => {
    const extension = dialect === 'codex' ? /\.toml$/i : /(\.agent)?\.md$/i
    return walk(folder, seen, problems)
      .filter(([file]) => extension.test(file) && !README.test(basename(file)))
      .map(([file, stats]) => {
        const name = dialect === 'opencode' ? nameIn(folder, file) : basename(file)
        return { file, stats, dialect, name: name.replace(extension, '') }
      })
  })
  return { files, problems }
}
