import childProcess from 'node:child_process'
import { constants, readFileSync } from 'node:fs'
import promises from 'node:fs/promises'
import { syncBuiltinESMExports } from 'node:module'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { plays, stage } from '../rules/stage.ts'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import type { Reply } from '../support/scripted-model.ts'
import { calling, intercept, systemError } from './support.ts'

/** While `isOn`, what opens a session's log or its draft fails. */
function refusingLogs(code: string, isOn: (isWrite: boolean) => boolean) {
  const refuses = (path: unknown, isWrite: boolean) => /\.(jsonl|draft)$/.test(String(path)) && isOn(isWrite)
  const fail = () => {
    throw systemError(code)
  }
  intercept('openSync', (real, path, flags: number | string, ...rest) =>
    refuses(path, typeof flags === 'number' && (flags & constants.O_WRONLY) !== 0)
      ? fail()
      : real(path, flags, ...rest),
  )
  intercept('writeFileSync', (real, path, ...rest) => (refuses(path, true) ? fail() : real(path, ...rest)))
  intercept('readFileSync', (real, path, ...rest) => (refuses(path, false) ? fail() : real(path, ...rest)))
}

/** Fails the next `times` calls that `matches`. */
function failing(module: object, name: string, error: Error, matches: RegExp, times = 3) {
  const functions = module as Record<string, (...args: unknown[]) => unknown>
  const real = functions[name]
  const spy = vi.spyOn(functions, name).mockImplementation((...args) => {
    if (matches.test(String(args[0])) && times-- > 0) throw error
    return real(...args)
  })
  syncBuiltinESMExports()
  onTestFinished(() => {
    spy.mockRestore()
    syncBuiltinESMExports()
  })
}

async function oneCall(reply: Reply, settings = {}) {
  const s = await stage({ script: plays({ work: [reply] }), settings })
  s.world.write('a.txt', 'needle\n')
  return s
}

describe('with no descriptor to be had', () => {
  test.each(['EMFILE', 'ENFILE'])('%s at a write, a read or a sync of a log fails no turn', async (code) => {
    const s = await oneCall(calling('write_file', { path: 'b.txt', content: 'b' }))
    let calls = 0
    refusingLogs(code, () => calls++ % 3 < 2 && calls < 12)

    const first = await s.run('work')
    calls = 0

    expect(first).toMatchObject({ stop_reason: 'completed', changed_files: ['b.txt'] })
    expect(await s.ask(first.agent_id, 'again')).toMatchObject({ stop_reason: 'completed' })
  })

  test.each([
    ['a file that matches', promises, 'open', /a\.txt$/],
    ['ripgrep', childProcess, 'spawn', /rg$/],
  ])('a search that cannot open %s tries again', async (_, module, name, matches) => {
    const s = await oneCall(calling('grep', { pattern: 'needle' }))
    failing(module, name, systemError('EMFILE'), matches)

    const { output, notes } = await s.run('work')

    expect([output, notes]).toEqual(['a.txt:1:needle', undefined])
  })

  test('a child still gets its instructions', async () => {
    const s = await stage({ script: () => 'ok' })
    s.world.write('AGENTS.md', 'Use tabs.')
    failing(promises, 'open', systemError('EMFILE'), /AGENTS\.md$/)

    expect((await s.run('work')).notes).toBeUndefined()
    expect(s.world.model.requests[0].system).toContain('Use tabs.')
  })

  test('a command that could not start runs once', async () => {
    needs('a POSIX shell')
    const s = await oneCall(calling('shell', { command: 'echo ran >> runs; cat runs' }), { sandbox: 'full-access' })
    failing(childProcess, 'spawn', systemError('EAGAIN'), /bash$/)

    expect((await s.run('work')).output.trim()).toBe('ran')
  })
})

describe('on a full disk', () => {
  /** The disk fills while the model thinks of its first reply. */
  async function filled(steps: Record<string, Reply[]>) {
    const thinking = gate()
    const disk = { isFull: false }
    const s = await stage({ script: (request) => thinking.pass().then(() => plays(steps)(request)) })
    refusingLogs('ENOSPC', (isWrite) => isWrite && disk.isFull)
    const id = await s.begin('work')
    await thinking.reached
    disk.isFull = true
    thinking.open()
    await expect(s.runtime.wait([id])).rejects.toThrow(/held up.*ENOSPC.*Free some space/)
    const settled = async () => {
      disk.isFull = false
      await expect.poll(() => s.status(id), { interval: 10 }).toBe('ready')
      return s.settled(id)
    }
    return { s, id, settled }
  }

  test("a tool's result is kept, no model is asked meanwhile, and new calls are refused", async () => {
    const { s, id, settled } = await filled({ work: [calling('glob', { pattern: '*' })] })

    await expect(s.runtime.followup(id, 'more')).rejects.toThrow(/^UNAVAILABLE.*ENOSPC/)
    expect(s.world.model.requests).toHaveLength(1)

    expect(await settled()).toMatchObject({ stop_reason: 'completed', output: expect.stringContaining('No file') })
    expect([s.logged(id, 'tool-result').length, s.logged(id, 'message').length]).toEqual([1, 1])
  })

  test('a write waits for its log, and an interrupt ends that wait', async () => {
    const { s, id, settled } = await filled({ work: [calling('write_file', { path: 'b.txt', content: 'b' })] })

    await s.runtime.interrupt(id)

    expect(await settled()).toMatchObject({ stop_reason: 'aborted' })
    expect(s.logged(id, 'tool-result')).toMatchObject([{ text: 'Not run: the turn was stopped first.' }])
    expect(() => readFileSync(join(s.world.workspace, 'b.txt'))).toThrow('ENOENT')
  })
})

describe('notes', () => {
  test.each([
    ['a missing program', childProcess, 'spawn', /rg(\.exe)?$/, Object.assign(new Error('no rg'), { code: 'ENOEXEC' })],
    ['an exception of ours', promises, 'stat', /work$/, new TypeError('no rg')],
  ])('name a tool that %s broke', async (_, module, name, matches, error) => {
    const s = await oneCall(calling('grep', { pattern: 'needle' }))
    failing(module, name, error, matches)

    expect(await s.run('work')).toMatchObject({
      stop_reason: 'completed',
      notes: [expect.stringMatching(/^Its grep tool failed, and not by its own mistake: .*no rg/)],
    })
  })

  test("say nothing of a model's own mistakes", async () => {
    needs('a POSIX shell')
    const calls = [
      { name: 'read_file', input: { path: 'missing' } },
      { name: 'read_file', input: { path: '.' } },
      { name: 'grep', input: { pattern: '(' } },
      { name: 'edit_file', input: { path: 'a.txt', old_text: 'absent', new_text: 'x' } },
      { name: 'shell', input: { command: 'echo Too many open files; exit 3' } },
      { name: 'shell', input: { job: 7 } },
      { name: 'send_message', input: { agent_id: 'nobody', message: 'hello' } },
    ]
    const s = await oneCall({ calls })

    const { agent_id, notes } = await s.run('work')

    expect(s.logged(agent_id, 'tool-result').map(({ isError }) => isError)).toEqual(calls.map(() => true))
    expect(notes).toBeUndefined()
  })
})
