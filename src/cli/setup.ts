import { createInterface } from 'node:readline/promises'
import { type Command, Option } from 'commander'
import { EXAMPLE_MODEL } from '../runtime/contract/example-model.ts'
import { addCommand, folderPath, type JsonOption } from './command.ts'
import { escapeControls } from './escape-controls.ts'
import { print, type Text } from './output.ts'
import type { SetupTarget } from './setup/current-config.ts'
import type { Choices } from './setup/draft-changes.ts'
import { HOSTS, hostNamed } from './setup/hosts.ts'
import type { SetupResult } from './setup/run-setup.ts'

type Options = JsonOption & Omit<Choices, 'folders'> & { folder?: string[]; write?: boolean; yes?: boolean }

const HEADINGS = { written: 'Wrote to', unchanged: 'Already in', pending: 'For' }
const REMOVAL_HEADINGS = { ...HEADINGS, written: 'Removed', pending: 'To remove:' }

function append(value: string, earlier: string[] = []): string[] {
  return [...earlier, value]
}

async function askOnTerminal(target: SetupTarget, flags: Choices): Promise<Choices> {
  const { askQuestions } = await import('./setup/questions.ts')
  const terminal = createInterface({ input: process.stdin, output: process.stderr })
  // Ctrl-C and Ctrl-D both close it, and neither is an answer.
  const closed = new AbortController()
  terminal.on('close', () => closed.abort())
  try {
    return await askQuestions(target, flags, (question) =>
      terminal.question(escapeControls(question), { signal: closed.signal }),
    )
  } catch (error) {
    if (closed.signal.aborted) process.exitCode = 130
    throw error
  } finally {
    terminal.close()
  }
}

function render({ files, notes }: SetupResult): Text {
  const parts = files.flatMap(
    ({ path, status, entry, removed, backup }): Exclude<Text, string> => [
      ['bold', `${(removed ? REMOVAL_HEADINGS : HEADINGS)[status]} ${path}\n`],
      entry && `${entry}\n`,
      ['dim', backup ? `Backup: ${backup}\n` : ''],
      '\n',
    ],
  )
  return [...parts, notes.map((note) => `- ${note}`).join('\n')]
}

export function addSetupCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'setup <host...>', `show or write the entry for ${HOSTS.map(({ name }) => name).join(', ')}`)
    .usage('[options] <host>')
    .option('-w, --write', "merge it into the host's configuration, after a backup")
    .option('-y, --yes', 'ask nothing, even on a terminal')
    .option('-m, --model <endpoint/id>', `the children's model, such as ${EXAMPLE_MODEL}`)
    .option(
      '--folder <folder>',
      'where children may work besides the workspace; can be repeated',
      (typed, earlier?: string[]) => append(folderPath(typed), earlier),
    )
    .option('--enable <preset>', 'allow children on gemini or opencode, outside our sandbox; can be repeated', append)
    .option('--approve', 'let the host call the tools without asking (default for a new entry)')
    .option('--no-approve', 'have the host ask')
    .addOption(
      new Option('--approvals <mode>', 'whether a child may ask you for one more folder or domain').choices([
        'ask',
        'never',
      ]),
    )
    .option('--windows-commands', 'on Windows, let children run commands and checks, with no sandbox')
    .option('--no-windows-commands', 'take that consent back')
    .option('--hook', 'wake an idle Claude Code, Codex, Gemini CLI or opencode when a child has news')
    .option('--no-hook', 'remove that hook')
    .option('--install-sdk', 'install the Claude Agent SDK, without its binary, for children on Claude Code')
    .option('--no-install-sdk', 'do not install it, even if children would run on Claude Code')
    .action(async (words: string[], _: unknown, command: Command) => {
      const { json, write = false, yes, folder: folders, ...rest } = command.optsWithGlobals<Options>()
      const { serverCommandOf } = await import('./setup/lasting-path.ts')
      const target = {
        host: hostNamed(words.join(' ')),
        serverCommand: serverCommandOf(entryPoint),
        env: process.env,
        cwd: process.cwd(),
      }
      const flags = { ...rest, folders }
      const { runSetup } = await import('./setup/run-setup.ts')
      const asks = write && !yes && !json && process.stdin.isTTY && process.stderr.isTTY
      // A dry run first, so that a wrong flag or file is refused before any question.
      if (asks) runSetup(target, flags, false)
      const result = runSetup(target, asks ? await askOnTerminal(target, flags) : flags, write)
      print({ json }, result, render(result))
    })
}
