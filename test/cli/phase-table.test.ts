import { expect, onTestFinished, test, vi } from 'vitest'
import { hideFooter } from '../../src/cli/footer.ts'
import { writeFooter, writeLine } from '../../src/cli/output.ts'
import { phaseTable } from '../../src/cli/phase-table.ts'

const none = { done: 0, reused: 0, failed: 0, running: 0, queued: 0, unfinished: 0 }

function terminal() {
  const written: string[] = []
  const stderr = { isTTY: true, hasColors: () => false, write: (text: string) => written.push(text) }
  const spy = vi.spyOn(process, 'stderr', 'get').mockReturnValue(stderr as never)
  vi.stubEnv('TERM', 'xterm')
  onTestFinished(() => {
    writeFooter([])
    spy.mockRestore()
    vi.unstubAllEnvs()
  })
  return () => written.splice(0).join('')
}

test("a terminal keeps the phases that are at work below all other lines, and a script's titles stay text", () => {
  const taken = terminal()
  const busy = { ...none, done: 50, failed: 1, running: 49 }
  const phases = Array.from({ length: 30 }, (_, index) =>
    index === 20 ? { ...busy, title: 'Map\n\x1b[2J' } : { ...none, title: `P${index}` },
  )

  writeFooter(phaseTable({ phases, steps: busy }, 4))
  const table = taken()
  writeLine(process.stderr, 'a line')

  expect(table).toMatch(/P19.*\n█{8}▒·{7} Map.* 51\/100 {2}50 done, 1 failed, 49 running\n.*P21.*\n.*All 30 phases/)
  expect(table).not.toContain('\x1b[2J')
  expect(table.endsWith('\x1b[4A')).toBe(true)
  expect(taken()).toBe(`\r\x1b[Ja line\n${table}`)
})

test('nothing is drawn over an answer that is being typed', () => {
  const taken = terminal()
  writeFooter(['old'])
  const show = hideFooter()
  taken()

  writeFooter(['new'])
  expect(taken()).toBe('')
  show()
  expect(taken()).toContain('new')
})
