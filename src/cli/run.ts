import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { type Command, InvalidArgumentError, Option } from 'commander'
import { type Service, type StartOptions, startOptions } from '../runtime/contract/api.ts'
import { PARENT } from '../runtime/contract/conversation.ts'
import { asRefusal, messageOf, parseArguments } from '../runtime/contract/errors.ts'
import { mode, sandbox } from '../runtime/contract/settings.ts'
import { decode } from '../runtime/util/decode.ts'
import { addCommand, folderPath, resolveId } from './command.ts'
import { addStartOptions, type StartFlags, startAndWatch } from './foreground.ts'
import { effortOption, filesOption } from './message-options.ts'
import { withStdin } from './stdin.ts'

type Options = StartFlags & Omit<StartOptions, 'prompt'>

function appendNames(typed: string, earlier: string[] = []): string[] {
  return [...earlier, ...typed.split(/[\s,]+/).filter(Boolean)]
}

function parseSchema(typed: string): unknown {
  try {
    return JSON.parse(typed.trimStart().startsWith('{') ? typed : decode(readFileSync(typed)))
  } catch (error) {
    throw new InvalidArgumentError(`Give a JSON Schema, or a file that holds one (${messageOf(error)}).`)
  }
}

/** Here a shortened id needs its `sa_`, since it could otherwise be a branch or a commit. */
async function resolveBase(service: Service, typed: string | undefined): Promise<string | undefined> {
  if (!typed?.startsWith('sa_')) return typed
  return resolveId(service, typed).catch((error) =>
    asRefusal(error).code === 'UNKNOWN_AGENT' ? typed : Promise.reject(error),
  )
}

async function requestOf(
  service: Service,
  typed: string,
  options: Options,
  signal: AbortSignal,
): Promise<StartOptions> {
  const forkFrom =
    options.forkFrom === undefined || options.forkFrom === PARENT
      ? options.forkFrom
      : await resolveId(service, options.forkFrom)
  const base = await resolveBase(service, options.base)
  const prompt = await withStdin(typed, options, signal)
  const label = options.description ?? (typed === '-' ? undefined : typed)
  return parseArguments(startOptions, { ...options, prompt, label, base, forkFrom })
}

export function addRunCommand(program: Command, entryPoint: string): void {
  const command = addCommand(
    program,
    'run <prompt>',
    'start an agent, show its work on stderr and its answer on stdout (piped input is added to the prompt, or with "-" is all of it)',
  )
  addStartOptions(command)
    .option('-a, --agent <name>', 'a named agent (see "agents")')
    .option('-p, --provider <name>', 'what runs it')
    .option('-m, --model <model>', 'its model')
    .addOption(effortOption())
    .addOption(filesOption())
    .addOption(new Option('--mode <mode>', 'a one-shot takes no follow-up').choices(mode.options))
    .option('--persona <text>', 'extra system instructions')
    .option('--tools <names>', 'allow only these tools', appendNames)
    .option('--deny-tools <names>', 'withhold these tools', appendNames)
    .option('--output-schema <json or file>', 'a JSON Schema that its answer must satisfy', parseSchema)
    .option('--cwd <folder>', 'its working folder', folderPath)
    .addOption(
      new Option('--sandbox <sandbox>', 'its sandbox, up to the most that the settings allow').choices(sandbox.options),
    )
    .option('--worktree', 'work on a git worktree and branch of its own')
    .option('--base <ref or id>', "start its worktree from a git ref, or from an agent's work (sa_…)")
    .option('--check <command>', 'a command that must pass before it is done')
    .option('--fork-from <id>', "start with a copy of that agent's history")
    .action((typed: string, options: Options) =>
      startAndWatch(entryPoint, options, {
        begin: async (service, signal) =>
          service.start({ ...(await requestOf(service, typed, options, signal)), callId: randomUUID() }, signal),
      }),
    )
}
