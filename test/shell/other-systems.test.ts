// What can be seen of macOS and Windows from Linux. Nothing here enforces a Seatbelt profile.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { readSettings } from '../../src/config/settings-file.ts'
import { whyNotAllowed } from '../../src/providers/in-process/shell/windows/find.ts'
import { windowsLine } from '../../src/providers/in-process/shell/windows/line.ts'
import { differenceOf, fingerprintOf } from '../../src/runtime/contract/fingerprint.ts'
import { needs } from '../support/needs.ts'
import { makeChild } from '../workspace/child.ts'
import { context, makeShell, processesWith } from './child.ts'

/** The library starts sandbox-exec through `env`. Apple's mktemp ignores $TMPDIR unless it is given a template. */
const STAND_INS = {
  env: 'until [ "$1" = -p ]; do shift; done; printf %s "$2" >"$HOME/profile"; shift 2; exec "$@"',
  mktemp: 'case $* in *XXX) exec /usr/bin/mktemp "$@" ;; esac; echo /var/folders/T: Operation not permitted; exit 1',
}

test("on macOS mktemp and xcrun use the child's own folder, and the user's stay closed", async () => {
  needs('Linux')
  const { platform } = process
  Object.defineProperty(process, 'platform', { value: 'darwin' })
  onTestFinished(() => void Object.defineProperty(process, 'platform', { value: platform }))
  const child = makeShell()
  for (const [name, code] of Object.entries(STAND_INS)) {
    child.put(`../bin/${name}`, `#!/bin/sh\n${code}\n`)
    chmodSync(child.at(`../bin/${name}`), 0o755)
  }
  child.put('app/[id]/.mcp.json', '{}')
  child.scope.context.env.PATH = `${child.at('../bin')}:/usr/bin:/bin`
  const { text } = await child.run(
    `echo "$TMPDIR"; sh -c mktemp; mktemp -d -t 'a b'; mktemp -dt c; echo "$xcrun_db"; mktemp own.XXX; mktemp -p /`,
  )
  const [temporary = '', ...lines] = text.split('\n')
  expect(lines.map((line) => line.replace(temporary, 'T').replace(/\.\w+$/, ''))).toEqual([
    'T/tmp',
    'T/a b',
    'T/c',
    'T/caches/xcrun_db',
    'own',
    '/var/folders/T: Operation not permitted',
    '[Exit status 1.]',
    expect.stringContaining('$TMPDIR, not in /tmp'),
  ])
  const profile = readFileSync(join(child.home, 'profile'), 'utf8')
  const [, writable = ''] = /\(allow file-write\*\n([^]*?)\(deny/.exec(profile) ?? []
  const folders = [...writable.matchAll(/subpath "(.*?)"/g)].map(([, path]) => path ?? '')
  expect(folders.filter((path) => !path.startsWith('/dev/') && !path.startsWith('/proc/'))).toEqual([
    child.scope.cwd,
    temporary,
  ])
  expect(child.shell.tools()[0].description).toContain('macOS')
})

test("Git Bash's script keeps a command as text, and ends all that it started when its input closes", async () => {
  needs('a POSIX shell')
  const { home } = makeChild()
  const mark = `${home}/left-behind`
  const text = `(exec -a ${mark} sleep 999 &)\r\nread x; echo "$? $# é '\\\\' %x%" >&2\r\nwait; exit 3\r\n`
  const { args, env } = windowsLine(text, { shell: { name: 'Git Bash', path: '/bin/bash' }, context, folder: home })
  expect(args.join()).not.toContain(home)
  const bash = spawn('/bin/bash', args.slice(1), { detached: true, env: { ...context.env, ...env } })
  let output = ''
  bash.stdout.setEncoding('utf8').on('data', (more) => (output += more))
  expect(await once(bash, 'close')).toEqual([3, null])
  expect(output).toContain("1 0 é '\\' %x%\n")
  expect(processesWith(mark)).toEqual([])
})

test("consent to commands on Windows is the user's latest word, and a refusal names what withholds it", () => {
  const { scope, home } = makeChild()
  const { settingsFile, workspace } = scope.context
  const why = (file: object, variables: Record<string, string> = {}, sandbox = scope.sandbox) => {
    writeFileSync(settingsFile, JSON.stringify(file))
    const env = { HOME: home, SUBAGENT_CONFIG: settingsFile, ...variables }
    const settings = readSettings(env, { project: workspace })
    return whyNotAllowed({ ...scope, sandbox, context: { ...scope.context, env, settings } })
  }
  const [yes, no] = ['true', 'false'].map((value) => ({ SUBAGENT_WINDOWS_COMMANDS: value }))
  expect(why({})).toContain(`set "windowsCommands" in ${settingsFile} to true`)
  expect([why({ windowsCommands: true }), why({}, yes), why({}, no, 'full-access')]).toEqual(Array(3).fill(undefined))
  expect(why({}, yes, 'read-only')).toContain('a read-only child runs none')
  expect(why({ windowsCommands: true }, no)).toContain('set SUBAGENT_WINDOWS_COMMANDS, which outranks')
  expect(why({}, { ...no, SUBAGENT_EXTENSION: '1' })).toContain('tick "Run commands on Windows"')
  expect(why({ workspaces: { [workspace]: { windowsCommands: false } } }, yes)).toContain("this project's entry")
  expect(() => why({}, { SUBAGENT_WINDOWS_COMMANDS: 'maybe' })).toThrow('Set it to true or false')
})

test('a server with that consent does not take over the work of one without', () => {
  const allowing = fingerprintOf({ ...context, settings: { ...context.settings, windowsCommands: true } }, 'salt')
  const refusing = fingerprintOf(context, 'salt')
  // The second was started with full access, and the ceiling has been lowered since.
  for (const rights of ['workspace-write', 'full-access'] as const)
    expect(differenceOf(refusing, allowing, rights)).toContain('no sandbox')
  expect(differenceOf(allowing, refusing, 'workspace-write')).toBeUndefined()
})
