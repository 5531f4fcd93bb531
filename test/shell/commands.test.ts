import { existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync } from 'node:fs'
import fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { OutputBuffer } from '../../src/providers/in-process/shell/output.ts'
import { runOnce } from '../../src/providers/in-process/shell/run-once.ts'
import { scanDirectory } from '../../src/providers/in-process/shell/scan.ts'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { makeShell, pause, processesWith, sandboxTest } from './child.ts'

for (const [sandbox, check] of [
  ['workspace-write', sandboxTest],
  ['full-access', test],
] as const) {
  /** A process in a group of its own, which only the test's own name tells from others. */
  const sleeperIn = ({ home }) => ({
    name: `${home}-sleeper`,
    start: `set -m; (exec -a ${home}-sleeper sleep 600) & set +m`,
  })

  check(
    `${sandbox}: input is closed, both streams come in order, and a background process does not hold the call`,
    async () => {
      needs('a POSIX shell', 'ps')
      const child = makeShell({ sandbox })
      const { name, start } = sleeperIn(child)
      const result = await child.run(`${start}; cat; echo "it's"; echo two > /dev/stderr; printf '\\e[31mé\\0'; exit 3`)
      expect(result).toEqual({ isError: true, text: "it's\ntwo\né\ufffd\n[Exit status 3.]" })
      expect(processesWith(name)).toEqual([])
    },
  )

  check(`${sandbox}: an interrupt, a timeout and closing each end the whole tree`, async () => {
    needs('a POSIX shell', 'ps')
    const child = makeShell({ sandbox })
    const { name, start } = sleeperIn(child)
    const stop = new AbortController()
    for (const end of [async () => stop.abort(), () => child.shell.close()]) {
      const result = child.run(`${start}; wait`, stop.signal.aborted ? {} : { signal: stop.signal })
      await expect.poll(() => processesWith(name)).toHaveLength(1)
      await end()
      expect(await result).toEqual({ isError: true, text: 'The call was interrupted.' })
      expect(processesWith(name)).toEqual([])
    }
    const { text } = await child.another().run(`${start}; wait`, { timeout_seconds: 0.2 })
    expect(text).toContain('Stopped after 0.2 seconds. If it needs longer, raise timeout_seconds or use background.')
    expect(processesWith(name)).toEqual([])
    expect(readdirSync(child.at('.'))).toEqual([])
  })
}

sandboxTest('a command that is stopped keeps its output', async () => {
  const child = makeShell()
  const stop = new AbortController()
  const result = child.run(`echo so far; ${pause('a')}`, { signal: stop.signal })
  await expect.poll(() => existsSync(child.at('at-a'))).toBe(true)
  stop.abort()
  expect(await result).toEqual({ isError: true, text: 'so far\n[The call was interrupted.]' })
  expect(child.changed()).toEqual([child.at('at-a')])
})

sandboxTest('cwd moves a command to a folder that the child may read, and to no other', async () => {
  const child = makeShell()
  child.put("it's/a")
  expect(await child.run('ls; touch ../b', { cwd: "it's" })).toEqual({ text: 'a' })
  const refusals = { '..': /may not read/, missing: /no such file or folder/, b: /b is not a folder/ }
  for (const [cwd, why] of Object.entries(refusals))
    expect(await child.run('true', { cwd })).toEqual({ isError: true, text: expect.stringMatching(why) })
})

sandboxTest('a flood of output keeps both ends and fits a result, and a long command is no trouble', async () => {
  const child = makeShell()
  const { text } = await child.run(`# ${"'".repeat(200_000)}\necho first; yes | head -c 20000000; echo last`)
  expect(text).toMatch(/^first\ny\n.*\n\[19\d{6} characters left out.*y\nlast$/s)
  expect(text.length).toBeLessThanOrEqual(child.scope.context.settings.limits.resultChars)
})

test('output that fits is whole, and a cut splits no character', () => {
  const chunks = fc.array(fc.string({ unit: fc.constantFrom('a', 'é', '😀') }))
  const property = fc.property(chunks, fc.integer({ min: 4, max: 40 }), (parts, room) => {
    const output = new OutputBuffer(40)
    for (const part of parts) output.add(part)
    const [whole, [start, , end = '']] = [parts.join(''), output.text(room).split('\n')]
    if (whole.length <= room) expect(start).toBe(whole)
    expect(whole.startsWith(start) && whole.endsWith(end) && start.length + end.length <= room).toBe(true)
    expect(`${start} ${end}`).not.toMatch(/\p{Cs}/u)
  })
  fc.assert(property, { seed: 1 })
})

sandboxTest('a silent command gives signs of life', async () => {
  const child = makeShell()
  child.scope.context.settings.limits.maxSilentSeconds = 0.1
  const alive = gate()
  const result = child.run(pause('a'), { progress: () => void alive.pass() })
  await alive.reached
  child.put('go-a')
  expect(await result).toEqual({ text: '[No output.]' })
})

sandboxTest("a child's temporary folder is its own, lasts between calls and goes when it closes", async () => {
  const child = makeShell()
  const { text: file } = await child.run('file=$(mktemp); echo mine > $file; echo $file')
  expect(await child.another().run(`echo theirs > ${file}`)).toMatchObject({ isError: true })
  expect(await child.run(`cat ${file}`)).toEqual({ text: 'mine' })
  await child.shell.close()
  expect(existsSync(file)).toBe(false)
})

sandboxTest('a child is credited with what its command changed, and not with what others did meanwhile', async () => {
  const child = makeShell()
  for (const path of ['edited', 'removed', 'old/a', 'read', 'theirs', 'real/linked']) child.put(path)
  child.link('link', 'real')
  const other = child.another()
  const result = child.run(
    `${pause('a')}; rm at-a removed; echo >> edited; echo > link/linked; mv old new; cat read; : > é`,
  )
  await expect.poll(() => existsSync(child.at('at-a'))).toBe(true)
  await other.run('echo >> theirs; touch go-a')
  await result

  expect(child.changed()).toEqual(['edited', 'new/a', 'old/a', 'real/linked', 'removed', 'é'].map(child.at))
  expect(other.changed()).toEqual(['go-a', 'theirs'].map(child.at))
})

test('full-access runs with no sandbox, and says that its changes are not listed', async () => {
  needs('a POSIX shell')
  const child = makeShell({ sandbox: 'full-access' })
  Object.assign(child.scope.context.env, { MY_TOKEN: 'dummy-token' })
  await child.run('echo $MY_TOKEN > ../outside')
  expect(readFileSync(child.at('../outside'), 'utf8')).toBe('dummy-token\n')
  expect(child.facts).toEqual([{ type: 'note', text: expect.stringContaining('changed_files leaves out') }])
})

test("removing the temporary folder leaves the mode of a user's file that is linked into it", async () => {
  needs('POSIX modes')
  const child = makeShell({ sandbox: 'full-access' })
  // A hard link cannot cross file systems, so the user's file lies beside the folder.
  const { text } = await child.run(`
    mine=$(mktemp /tmp/mine-XXXXXX); chmod 400 $mine; echo $mine; echo $TMPDIR
    mkdir -p $TMPDIR/a/b; ln $mine $TMPDIR/a/b; chmod 0 $TMPDIR/a/b $TMPDIR/a`)
  const [mine, temporary] = text.split('\n')
  onTestFinished(() => rmSync(mine))
  await child.shell.close()
  expect([statSync(mine).mode & 0o777, existsSync(temporary)]).toEqual([0o400, false])
})

test('an interrupt does not wait for a large directory to be listed', async () => {
  needs('an OS sandbox')
  const stop = AbortSignal.abort(new Error('interrupted'))
  await expect(scanDirectory(makeShell().at('.'), [], stop)).rejects.toThrow('interrupted')
})

sandboxTest("git works, and shows no token, when the user's environment holds settings for it", async () => {
  const child = makeShell()
  const given = { GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'http.extraHeader', GIT_CONFIG_VALUE_0: 'dummy-token' }
  Object.assign(child.scope.context.env, given)
  expect(await child.run('git init -q $TMPDIR/a && ! env | grep dummy-')).toEqual({ text: '[No output.]' })
})

test.each([
  [{ command: '' }, /command/],
  [{ command: 'a\0b' }, /no NUL/],
  [{ command: 'true', timeout_seconds: 0 }, /timeout_seconds/],
  [{ command: 'true', timeout_seconds: 1e12 }, /timeout_seconds/],
  [{}, /either command or job/],
  [{ command: 'true', job: 1 }, /either command or job/],
  [{ command: 'true', stop: true }, /stop needs job/],
  [{ job: 1, background: true }, /need command/],
  [{ job: 1 }, /no job 1/],
])('refuses %j', async (input, why) => {
  needs('an OS sandbox')
  const result = await makeShell({ sandbox: 'full-access' }).run(undefined, input)
  expect(result).toEqual({ isError: true, text: expect.stringMatching(why) })
})

sandboxTest("the runtime's own command gives the true end of its output, then why it failed", async () => {
  const { scope } = makeShell()
  const once = (command, more = {}) =>
    runOnce({ ...scope, command, depth: 1, seconds: 60, signal: new AbortController().signal, ...more })

  const [passed, failed, late, nowhere] = await Promise.all([
    once('echo $CI'),
    once('seq 100000; { : > ../outside; } 2>/dev/null; exit 2'),
    once('sleep 600', { seconds: 0.1 }),
    once('true', { cwd: `${scope.cwd}-gone` }),
  ])

  expect(passed).toEqual({ passed: true, output: 'true' })
  expect(failed.output).toMatch(
    /^\[\d+ earlier characters left out.*\n100000\n\[Exit status 2.\]\n\[You may not write/s,
  )
  expect(failed.output.length).toBeLessThan(4100)
  expect(late).toEqual({ passed: false, output: '[It had not ended after 0.1 seconds, and was stopped.]' })
  expect(nowhere).toEqual({ passed: false, output: expect.stringContaining('It could not be run') })
  await expect(once('true', { signal: AbortSignal.abort(new Error('stopped')) })).rejects.toThrow('stopped')
})

test('a folder that has not changed is not listed again, and one that has is, whatever its times claim', async () => {
  needs('an OS sandbox')
  const child = makeShell()
  for (const path of ['same/a', 'changed/a']) child.put(path)
  utimesSync(child.at('changed'), 1, 1)
  const later = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000)
  onTestFinished(() => later.mockRestore())
  const first = await scanDirectory(child.at('.'), [])
  const { ctimeMs } = statSync(child.at('changed'))
  // Until the file system's clock has ticked.
  while (statSync(child.at('changed')).ctimeMs === ctimeMs) {
    child.put('changed/.envrc')
    utimesSync(child.at('changed'), 1, 1)
  }

  const second = await scanDirectory(child.at('.'), [], undefined, first)

  expect(second.listings.get(child.at('same'))).toBe(first.listings.get(child.at('same')))
  expect([...second.protectedEntries.keys()]).toEqual([child.at('changed/.envrc')])
})
