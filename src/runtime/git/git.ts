import { execFile } from 'node:child_process'
import { devNull } from 'node:os'
import { delimiter, isAbsolute } from 'node:path'
import { errnoOf } from '../contract/errors.ts'

export type Environment = Record<string, string | undefined>

const MAX_OUTPUT_BYTES = 256 * 1024 * 1024
/** A settlement waits for git, which a named pipe in place of a `.gitignore` would block for good. */
const TIMEOUT_MS = 600_000
/** An older git ignores settings that are given this way, without a word. */
const PROBE = { GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'subagent.probe', GIT_CONFIG_VALUE_0: 'true' }
const PASSED_ON = /^(PATH|HOME|USERPROFILE|SYSTEMROOT|XDG_CONFIG_HOME|TMPDIR)$/i

/** Bytes, because a file's name need not be UTF-8 and must go back to git as it came. */
export type Git = (args: string[], input?: string | Buffer) => Promise<Buffer>

/** The output of a command that prints one value. */
export function lineOf(output: Buffer): string {
  return output.toString().replace(/\n$/, '')
}

/** The output of a command that was given `-z`. */
export function fieldsOf(output: Buffer): string[] {
  return output.toString().split('\0').slice(0, -1)
}

function run(args: string[], cwd: string, env: Environment, input?: string | Buffer): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const child = execFile(
      'git',
      args,
      { cwd, env, encoding: 'buffer', maxBuffer: MAX_OUTPUT_BYTES, timeout: TIMEOUT_MS, windowsHide: true },
      (error, stdout, stderr) => {
        if (!error) resolve(stdout)
        else if (errnoOf(error) === 'ENOENT') reject(new Error(`git is not on the PATH, or ${cwd} is gone`))
        else reject(new Error(stderr.toString().trim() || error.message))
      },
    )
    child.stdin?.on('error', () => {}).end(input)
  })
}

/**
 * Settings that switch off each hook, and each filter that the repository's own config defines.
 * The filters of the user's config, such as LFS, stay.
 */
async function configWithoutHooks(cwd: string, env: Environment): Promise<string[][]> {
  const fields = fieldsOf(
    await run(['config', '--list', '--name-only', '--show-scope', '-z'], cwd, { ...env, ...PROBE }),
  )
  if (!fields.includes(PROBE.GIT_CONFIG_KEY_0))
    throw new Error('git is older than 2.31, so its hooks cannot be switched off. Update git')
  return fields.flatMap((key, index) => {
    const section = key.slice(0, key.lastIndexOf('.'))
    // Since git 2.54 a hook can be a config entry, which core.hooksPath does not reach.
    if (section.startsWith('hook.')) return [[`${section}.enabled`, 'false']]
    const isOwnFilter = section.startsWith('filter.') && ['local', 'worktree'].includes(fields[index - 1] ?? '')
    return isOwnFilter ? ['clean', 'smudge', 'process', 'required'].map((name) => [`${section}.${name}`, '']) : []
  })
}

/**
 * Git that runs no program which the repository names: a repository is not trusted, and this runs outside any
 * sandbox. Callers must still avoid the commands that enter submodules, and pass `--no-ext-diff --no-textconv`.
 */
export async function gitIn(cwd: string, given: Environment, place: Environment = {}): Promise<Git> {
  // A relative folder on the PATH would let the repository supply git itself.
  const absolute = (path = ''): string =>
    path
      .split(delimiter)
      .filter((folder) => isAbsolute(folder))
      .join(delimiter) || '/usr/bin:/bin'
  const inherited = Object.entries(given)
    .filter(([name]) => PASSED_ON.test(name))
    .map(([name, value]) => [name, /^path$/i.test(name) ? absolute(value) : value])
  const env: Environment = {
    ...Object.fromEntries(inherited),
    ...place,
    LC_ALL: 'C',
    GIT_ALLOW_PROTOCOL: '',
    GIT_OPTIONAL_LOCKS: '0',
  }
  const overrides = [
    ['core.hooksPath', devNull],
    ['core.fsmonitor', 'false'],
    ['core.quotePath', 'false'],
    ['submodule.recurse', 'false'],
    ['user.name', 'subagent-mcp'],
    ['user.email', 'subagent-mcp@localhost'],
    ...(await configWithoutHooks(cwd, env)),
  ]
  env.GIT_CONFIG_COUNT = String(overrides.length)
  for (const [index, [key, value]] of overrides.entries()) {
    Object.assign(env, { [`GIT_CONFIG_KEY_${index}`]: key, [`GIT_CONFIG_VALUE_${index}`]: value })
  }
  return (args, input) => run(args, cwd, env, input)
}
