import { execFileSync } from 'node:child_process'
import type { ModelRequest, Reply } from './scripted-model.ts'
import type { World } from './world.ts'

/** Makes the workspace a repository with these files on `main`, and returns its git. */
export function createRepository(world: World, files: Record<string, string> = { 'a.txt': 'first\n' }) {
  const git = (...args: string[]) =>
    execFileSync('git', args, { cwd: world.workspace, env: world.env, encoding: 'utf8', stdio: 'pipe' }).trimEnd()
  world.write(`${world.home}/.gitconfig`, '[user]\nname = Test\nemail = test@example.com\n')
  for (const [path, content] of Object.entries(files)) world.write(path, content)
  git('init', '--initial-branch=main')
  git('add', '.')
  git('commit', '-m', 'Begin')
  return git
}

/** A model that obeys "write PATH LINE". */
export function writing({ input, results }: Pick<ModelRequest, 'input' | 'results'>): Reply {
  const [, path, line] = /^write (\S+) (.*)$/.exec(input) ?? []
  if (path === undefined) return 'ok'
  return results.length > 0
    ? `Wrote ${path}.`
    : { calls: [{ name: 'write_file', input: { path, content: `${line}\n` } }] }
}
