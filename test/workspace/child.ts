import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join, resolve } from 'node:path'
import { onTestFinished } from 'vitest'
import { workspaceTools } from '../../src/providers/in-process/workspace/tools.ts'
import { type Sandbox, settings } from '../../src/runtime/contract/settings.ts'
import { isWithin } from '../../src/runtime/util/paths.ts'
import { homeVariables, PATH } from '../support/system.ts'

/** A child's file tools in a new home. The paths in the options are relative to that home. */
export function makeChild({
  workspace = 'project',
  cwd = '',
  sandbox = 'workspace-write' as Sandbox,
  dataDir = 'data',
  settingsFile = 'settings.json',
  allowedRoots = [] as string[],
  writableRoots = [] as string[],
  allowedDomains = [] as string[],
  plugins = [] as string[],
  programs = [] as string[],
  granted = [] as string[],
  mayAsk = false,
} = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'subagent-files-')))
  onTestFinished(() => rmSync(root, { recursive: true, force: true }))
  // One level down, so that a test may put a file above it.
  const home = join(root, 'home')
  const inHome = (path) => join(home, path)
  const context = {
    server: 'test',
    workspace: inHome(workspace),
    dataDir: inHome(dataDir),
    settingsFile: inHome(settingsFile),
    env: { ...homeVariables(home), CODEX_HOME: inHome('moved'), [PATH]: programs.map(inHome).join(delimiter) },
    settings: settings.parse({
      allowedRoots: allowedRoots.map(inHome),
      writableRoots: writableRoots.map(inHome),
      allowedDomains,
      plugins: plugins.map(inHome),
    }),
    depth: 0,
    notes: [],
  }
  const grants = { write: granted.map(inHome), domains: [] as string[] }
  const scope = { cwd: inHome(cwd || workspace), sandbox, context, grants, mayAsk }
  mkdirSync(scope.cwd, { recursive: true })
  const facts: unknown[] = []
  const at = (path) => resolve(scope.cwd, path)
  const prepare = (path) => {
    if (!isWithin(root, at(path))) throw new Error(`${at(path)} would outlast the test, and be seen by others`)
    mkdirSync(dirname(at(path)), { recursive: true })
    return at(path)
  }
  return {
    home,
    scope,
    facts,
    at,
    put: (path, content: string | Buffer = 'needle\n') => writeFileSync(prepare(path), content),
    link: (path, target) => symlinkSync(target, prepare(path)),
    // New tools for each call, as if another child made it.
    call: (name, input, signal = new AbortController().signal) => {
      const tools = workspaceTools({ ...scope, record: (fact) => facts.push(fact) })
      return tools.find((tool) => tool.name === name)!.call(input, { signal })
    },
  }
}

/** Arguments that aim a file tool at `path`. */
export function aimedAt(tool: string, path: string): object {
  return {
    read_file: { path },
    write_file: { path, content: 'x' },
    edit_file: { path, old_text: 'needle', new_text: 'x' },
    glob: { pattern: `${path}/*` },
    grep: { path, pattern: 'needle' },
  }[tool]!
}
