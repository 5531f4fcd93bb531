// Runs one command for the runtime, such as a check, as a child's `shell` would.

import { messageOf } from '../../../runtime/contract/errors.ts'
import type { Fact } from '../../../runtime/contract/events.ts'
import type { CommandOutcome, CommandRequest } from '../../../runtime/contract/sandbox.ts'
import { patiently } from '../../../runtime/util/shortage.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { toolContextOf } from '../workspace/define.ts'
import { OutputBuffer } from './output.ts'
import { findPrograms } from './programs.ts'
import type { ExitStatus } from './run.ts'
import { CommandRunner } from './runner.ts'

const OUTPUT_CHARS = 4000
const NOTE_CHARS = 500
/** A longer timer would fire at once. */
const MAX_SECONDS = 2 ** 31 / 1000 - 1

export async function runOnce(request: CommandRequest): Promise<CommandOutcome> {
  const output = new OutputBuffer(OUTPUT_CHARS, request.print)
  const notes: string[] = []
  const status = await execute(request, output, (note) => notes.push(note)).catch((error) => ({ error }))
  request.signal.throwIfAborted()
  if (typeof status === 'object') notes.unshift(`It could not be run: ${messageOf(status.error)}`)
  else if (status === 'timeout') notes.unshift(`It had not ended after ${request.seconds} seconds, and was stopped.`)
  else if (status !== 0) notes.unshift(`Exit status ${status}.`)
  const footer = notes.slice(0, 4).map((note) => `[${ellipsize(note, NOTE_CHARS)}]`)
  const end = output.tail(OUTPUT_CHARS - footer.join('\n').length)
  return { passed: status === 0, output: [end, ...footer].filter(Boolean).join('\n') }
}

async function execute(
  { command, seconds, signal, ...scope }: CommandRequest,
  output: OutputBuffer,
  tell: (note: string) => void,
): Promise<ExitStatus> {
  const programs = await patiently(() => findPrograms(scope), { signal })
  if ('problem' in programs) throw new Error(programs.problem)
  const record = (fact: Fact): void => {
    if (fact.type === 'note') tell(fact.text)
  }
  const workspace = { ...scope, record, ignoresChanges: true }
  const runner = new CommandRunner(workspace, programs)
  try {
    // With CI set, test runners run once instead of watching.
    const status = await runner.run(
      { text: command, seconds: Math.min(seconds, MAX_SECONDS), env: { CI: 'true' }, output, tell },
      await patiently(() => toolContextOf('shell', workspace, { signal }), { signal }),
    )
    // Its author may have written it for another shell.
    if (status !== 0 && programs.windows && typeof command === 'string') tell(`It ran in ${programs.windows.name}.`)
    return status
  } finally {
    // A folder that cannot be removed does not change how the command ended.
    await runner.close().catch(() => {})
  }
}
