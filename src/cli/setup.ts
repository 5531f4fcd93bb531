import { createInterface } from 'node:readline/promises'
import { EXAMPLE_MODEL } from '../runtime/contract/example-model.ts'
import type { Command } from 'commander'
import { addCommand, folderPath, type JsonOption } from './command.ts'
import { inert, print, type Text } from './output.ts'
import { HOSTS, hostNamed } from './setup/hosts.ts'
import type { Outcome } from './setup/perform.ts'
import type { Choices } from './setup/plan.ts'
import type { Place } from './setup/survey.ts'

type Options = JsonOption & Omit<Choices, 'folders'> & { folder?: string[]; write?: boolean; yes?: boolean }

const HEADINGS = { written: 'Wrote to', unchanged: 'Already in', pending: 'For' }

function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value]
}

async function askOnTerminal(place: Place, flags: Choices): Promise<Choices> {
  const { interview } = await import('./setup/interview.ts')
  const terminal = createInterface({ input: process.stdin, output: process.stderr })
  // Ctrl-C and Ctrl-D both close it, and neither is an answer.
  const closed = new AbortController()
  terminal.on('close', () => closed.abort())
  try {
    return await interview(place, flags, (question) => terminal.question(inert(question), { signal: closed.signal }))
  } catch (error) {
    if (closed.signal.aborted) process.exitCode = 130
    throw error
  } finally {
    terminal.close()
  }
}

function described({ files, notes }: Outcome): Text {
  const parts = files.flatMap(
    ({ path, status, entry, backup }): Exclude<Text, string> => [
      ['bold', `${HEADINGS[status]} ${path}\n`],
      entry && `${entry}\n`,
      ['dim', backup ? `Backup: ${backup}\n` : ''],
      '\n',
    ],
  )
  return [...parts, notes.map((note) => `- ${note}`).join('\n')]
}

export function addSetupCommand(program: Command, entry: string): void {
  addCommand(program, 'setup <host...>', `show or write the entry for ${HOSTS.map(({ name }) => name).join(', ')}`)
    .usage('[options] <host>')
    .option('-w, --write', "merge it into the host's configuration, after a backup")
    .option('-y, --yes', 'ask nothing, even on a terminal')
    .option('-m, --model <endpoint/id>', `the children's model, such as ${EXAMPLE_MODEL}`)
    .option(
      '--folder <folder>',
      'where children may work besides the workspace; can be repeated',
      (typed, earlier?: string[]) => repeated(folderPath(typed), earlier),
    )
    .option('--enable <preset>', 'allow children on gemini or opencode, outside our sandbox; can be repeated', repeated)
    .option('--approve', 'let the host call the tools without asking (default for a new entry)')
    .option('--no-approve', 'have the host ask')
    .option('--hook', 'Claude Code: wake an idle conversation when a child settles')
    .option('--no-hook', 'remove that hook')
    .option('--install-sdk', 'install the Claude Agent SDK, without its binary, for children on Claude Code')
    .action(async (words: string[], _: unknown, command: Command) => {
      const { json, write = false, yes, folder: folders, ...rest } = command.optsWithGlobals<Options>()
      const { env, execPath: node } = process
      const place = { host: hostNamed(words.join(' ')), launch: { node, server: entry }, env, cwd: process.cwd() }
      const flags = { ...rest, folders }
      const { perform } = await import('./setup/perform.ts')
      const asks = write && !yes && !json && process.stdin.isTTY && process.stderr.isTTY
      // A wrong flag or file is refused before the first question.
      if (asks) perform(place, flags, false)
      const outcome = perform(place, asks ? await askOnTerminal(place, flags) : flags, write)
      print({ json }, outcome, described(outcome))
    })
}
