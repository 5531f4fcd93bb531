// Where the hosts keep skills: folders that each hold a SKILL.md.

import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { type Environment, variable } from '../runtime/util/environment.ts'
import { homeOf } from '../runtime/util/paths.ts'
import { orElse } from '../runtime/util/shortage.ts'
import { type Project, projectOf, type Site, withOriginal } from './project.ts'
import { realPathOrSelf } from './real-path.ts'

export const SKILL_FILE = 'SKILL.md'

const IN_PROJECT = ['.claude', '.agents', '.codex', '.github', '.cursor', '.gemini', '.opencode']
/** People sort skills into folders by topic. */
const MAX_DEPTH = 3
/** A repository's link could lead to the top of the disk. */
const MAX_FOLDERS = 2000

/** The user's folders of Claude Code and Codex. */
export function hostHomes(env: Environment): { claude: string; codex: string } {
  const folder = (name: string, fallback: string): string =>
    realPathOrSelf(variable(env, name) ?? join(homeOf(env), fallback))
  return { claude: folder('CLAUDE_CONFIG_DIR', '.claude'), codex: folder('CODEX_HOME', '.codex') }
}

/** The nearest first. */
export function projectSkillRoots(project: Project): string[] {
  return project.folders
    .toReversed()
    .flatMap((folder) => IN_PROJECT.flatMap((name) => withOriginal(project, join(folder, name, 'skills'))))
}

export function userSkillRoots(env: Environment): string[] {
  const { claude, codex } = hostHomes(env)
  return [claude, join(homeOf(env), '.agents'), codex].map((folder) => join(folder, 'skills'))
}

/** Skips names with a leading dot, under which a host keeps skills that need its own tools. */
export function skillsUnder(root: string): string[] {
  let left = MAX_FOLDERS
  const within = (folder: string, depth: number): string[] =>
    orElse([], () => readdirSync(folder, { withFileTypes: true }))
      .filter((entry) => !entry.isFile() && !entry.name.startsWith('.') && left-- > 0)
      .map(({ name }) => join(folder, name))
      .sort()
      .flatMap((each) => (existsSync(join(each, SKILL_FILE)) ? [each] : depth > 1 ? within(each, depth - 1) : []))
  return existsSync(root) ? within(root, MAX_DEPTH) : []
}

/** Where a child may read the files of skills. The user's links are followed, and a repository's are not. */
export function readableSkillFolders(site: Site): string[] {
  const users = userSkillRoots(site.context.env).flatMap(skillsUnder).map(realPathOrSelf)
  return [...projectSkillRoots(projectOf(site)), ...users]
}
