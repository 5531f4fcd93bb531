import { execFileSync } from 'node:child_process'
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { onTestFinished } from 'vitest'
import { type Context, type SettingsInput, settings } from '../../src/runtime/contract/settings.ts'
import { gitDirectoryOf, worktreePath } from '../../src/runtime/git/layout.ts'
import { provide } from '../../src/runtime/ready/provide.ts'
import { worktreeVariables } from '../../src/runtime/ready/variables.ts'
import { needs } from '../support/needs.ts'
import { userEnvironment } from '../support/system.ts'

type Files = Record<string, string | Buffer | object>

/** Names are relative to `top`, unless they are whole paths. */
export function folderAt(top: string) {
  const at = (name: string) => resolve(top, name)
  const place = (name: string) => (mkdirSync(dirname(at(name)), { recursive: true }), at(name))
  return {
    top,
    at,
    has: (name: string) => existsSync(at(name)),
    read: (name: string) => readFileSync(at(name), 'utf8'),
    real: (name: string) => realpathSync(at(name)),
    link: (name: string, target: string) => symlinkSync(target, place(name)),
    write(files: Files) {
      for (const [name, content] of Object.entries(files)) {
        const data = typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content)
        writeFileSync(place(name), data, { mode: String(data).startsWith('#!') ? 0o755 : 0o644 })
      }
    },
  }
}

/** A repository that has `files` committed. As on macOS, the data directory has a space in its path. */
export function createStage(files: Files, given: { settings?: SettingsInput; dataDir?: string; home?: string } = {}) {
  const root = folderAt(realpathSync(mkdtempSync(join(tmpdir(), 'ready-'))))
  onTestFinished(() => rmSync(root.top, { recursive: true, force: true }))
  const [source, home] = [folderAt(root.at('work')), folderAt(root.at(given.home ?? 'home'))]
  const context: Context = {
    server: 'test',
    workspace: source.top,
    dataDir: root.at(given.dataDir ?? 'App Support/data'),
    env: userEnvironment(home.top),
    settings: settings.parse(given.settings ?? {}),
    settingsFile: home.at('settings.json'),
    depth: 0,
    notes: [],
  }
  for (const folder of [source.top, home.top, context.dataDir]) mkdirSync(folder, { recursive: true })
  const shell = (cwd: string, command: string, env = context.env) => {
    needs('a POSIX shell')
    return execFileSync('/bin/bash', ['-ec', command], { cwd, env, encoding: 'utf8', stdio: 'pipe' })
  }
  const git = (...args: string[]) => execFileSync('git', args, { cwd: source.top, env: context.env, stdio: 'pipe' })
  const commit = () => {
    git('add', '-A')
    git('-c', 'user.name=u', '-c', 'user.email=u@example.org', 'commit', '-qm', 'work', '--allow-empty')
  }
  source.write(files)
  git('init', '-q')
  commit()
  let count = 0

  return {
    root,
    source,
    home,
    context,
    run: (command: string) => shell(source.top, command),
    commit,
    /** A worktree of `base`, with what `from` has provided. */
    worktree: async ({ from = source.top, base = 'HEAD', signal = new AbortController().signal } = {}) => {
      const path = worktreePath(context.dataDir, `w${++count}`)
      mkdirSync(dirname(gitDirectoryOf(path)), { recursive: true })
      git('clone', '-q', '--separate-git-dir', gitDirectoryOf(path), '.', path)
      git('-C', path, 'checkout', '-q', base)
      const variables = (cwd = '.') => worktreeVariables(join(path, cwd), context)
      return {
        ...folderAt(path),
        ...(await provide({ path, source: from, context, signal })),
        variables,
        run: (command: string) => shell(path, command, { ...context.env, ...variables() }),
      }
    },
  }
}
