import { describe, expect, test } from 'vitest'
import { type BackEnd, calling, stage } from '../contract/back-end.ts'
import { claudeCode } from './claude-code.ts'
import { codex, configure, halfAMessage } from './codex.ts'
import { dsh } from './dsh.ts'
import { gemini } from './gemini.ts'
import { opencode } from './opencode.ts'

/** Its output has a word that the command has not. It goes on printing, since Codex streams none of the first moments. */
const COMMAND = 'while true; do echo half$((1+1))way; sleep 1; done'

async function watched(backEnd: BackEnd, parts: Parameters<typeof stage>[1]) {
  const s = await stage(backEnd, parts)
  const statusOf = async (part: string) => {
    const { agent_id } = await s.start(part, { run_in_background: true })
    const read = async () => (await s.host.call('read_agent', { agent_id, view: 'status' })).text
    return { soon: () => expect.poll(read, { interval: 100 }) }
  }
  return { ...s, statusOf }
}

describe.each([codex, claudeCode, opencode, gemini, dsh] as BackEnd[])('$provider', (backEnd) => {
  test('the status shows text while it streams', async () => {
    const text = 'The first words'
    const s = await watched(backEnd, { write: [backEnd === codex ? halfAMessage(text) : { text, after: 'hang' }] })
    await (await s.statusOf('write')).soon().toMatch(/Now: writing\.\n> The first words/)
  })
})

test.each([codex, opencode] as BackEnd[])("the status shows the output of $provider's own command", async (backEnd) => {
  const s = await watched(backEnd, { run: [calling(backEnd.shell!(COMMAND)), 'done'] })
  await (await s.statusOf('run')).soon().toMatch(/Now: running.*\n.*\n.*ends with:\n> half2way/)
})

test("the status shows Claude Code's own command, of which it streams no output", async () => {
  const s = await watched(claudeCode, { run: [calling(claudeCode.shell(COMMAND)), 'done'] })
  await (await s.statusOf('run')).soon().toMatch(/Now: running "Bash".*\n.*sleep/)
})

test.each([codex, claudeCode] as BackEnd[])(
  'the status shows the output of the shell that we lend $provider',
  async (backEnd) => {
    const s = await watched(backEnd, { run: [calling(backEnd.ourTool!('shell', { command: COMMAND })), 'done'] })
    await (await s.statusOf('run')).soon().toMatch(/Now: running "shell".*\n.*\n.*ends with:\n> half2way/)
  },
)

test('the status shows a rate limit that Claude Code waits out', async () => {
  const s = await watched(claudeCode, { wait: [{ status: 429, headers: { 'retry-after': '30' } }] })
  await (await s.statusOf('wait')).soon().toMatch(/waiting for its model, next try in .*\n> .*HTTP 429/)
})

test('the status shows that Codex tries a broken stream again', async () => {
  let tries = 0
  const s = await watched(codex, { wait: [() => (tries++ === 0 ? { after: 'break' } : { after: 'hang' })] })
  configure(s.world, { retries: 5 })
  await (await s.statusOf('wait')).soon().toMatch(/Now: waiting for its model.*\n> Reconnecting/)
})

test('the status shows that DeepSeek Harness tries a failed request again', async () => {
  let tries = 0
  const s = await watched(dsh, { wait: [() => (tries++ === 0 ? { status: 503, error: 'Busy' } : { after: 'hang' })] })
  await (await s.statusOf('wait')).soon().toMatch(/Now: waiting for its model.*\n> .*Busy/)
})
