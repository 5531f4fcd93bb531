import { absolutePath } from '../../config/data-dir.ts'
import { findProgram } from '../../providers/subprocess/find.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import { EXAMPLE_MODEL } from '../../runtime/contract/example-model.ts'
import { variable } from '../../runtime/util/environment.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { needsSdk } from './claude-sdk.ts'
import { readCurrentConfig, type SetupTarget } from './current-config.ts'
import type { Choices } from './draft-changes.ts'
import { entryPath } from './server-entry.ts'
import {
  ACP_PRESETS,
  checkFolder,
  checkModel,
  lacksCommands,
  providerManagedWarning,
  WINDOWS_COMMANDS_WARNING,
} from './subagent-settings.ts'

export type Ask = (question: string) => Promise<string>

/** Asks for the choices that neither the flags nor the existing configuration give. */
export async function askQuestions(target: SetupTarget, flags: Choices, ask: Ask): Promise<Choices> {
  const { host, env, cwd } = target
  const { hostDraft, claudeDraft, hook, entryVariables, context: contextOf } = readCurrentConfig(target)
  const context = contextOf()
  const { settings } = context
  const isNew = hostDraft.at(entryPath(host)) === undefined

  /** A blank answer gives undefined. After an invalid one it asks again. */
  async function answer<Value>(question: string, check: (typed: string) => Value): Promise<Value | undefined> {
    for (let problem = ''; ; ) {
      const typed = (await ask(`${problem}${question} `)).trim()
      try {
        return typed === '' ? undefined : check(typed)
      } catch (error) {
        if (!(error instanceof Refusal)) throw error
        problem = `${error.detail}\n`
      }
    }
  }
  // A folder that is dragged into a terminal arrives in quotes.
  const folder = (typed: string): string =>
    checkFolder(absolutePath(typed.replace(/^(["'])(.*)\1$/, '$2'), cwd, homeOf(env)))
  const confirm = async (question: string, byDefault: boolean): Promise<boolean> =>
    (await answer(`${question} ${byDefault ? '[Y/n]' : '[y/N]'}`, (typed) => {
      if (/^(y|yes|n|no)$/i.test(typed)) return /^y/i.test(typed)
      throw new Refusal('INVALID_ARGUMENT', 'Answer y or n.')
    })) ?? byDefault

  const choices = { ...flags }
  if (host.variables === 'withheld' && !variable(entryVariables, 'SUBAGENT_WORKSPACE'))
    choices.workspace ??= await answer('The folder that children work in (Enter: a scratch folder):', folder)
  if (isNew && !choices.folders) {
    choices.folders = []
    for (;;) {
      const more = await answer('A folder that children may work in besides the project (Enter: no more):', folder)
      if (more === undefined) break
      choices.folders.push(more)
    }
  }
  if (settings.model === undefined)
    choices.model ??= await answer(
      `The model for children, such as ${EXAMPLE_MODEL} (Enter: your Claude Code or Codex login):`,
      (typed) => checkModel(typed, context),
    )
  if (isNew && !choices.enable) {
    choices.enable = []
    for (const name of ACP_PRESETS) {
      const { command = name, sandbox } = settings.providers[name] ?? {}
      if (sandbox || !findProgram(command, context).path) continue
      if (await confirm(`${providerManagedWarning(name)}\nEnable children on ${name}?`, false))
        choices.enable.push(name)
    }
  }
  if (isNew && (host.approval || claudeDraft))
    choices.approve ??= await confirm(`Let ${host.title} start children without asking you each time?`, true)
  if (settings.approvals !== 'ask') {
    const question = 'Let a child ask you for one more folder or domain? It then waits for your answer.'
    choices.approvals ??= (await confirm(question, false)) ? 'ask' : 'never'
  }
  if (lacksCommands(context))
    choices.windowsCommands ??= await confirm(
      `${WINDOWS_COMMANDS_WARNING}\nLet children run tests and other commands?`,
      false,
    )
  if (hook && !hook.isInstalled) choices.hook ??= await confirm(`The wake hook ${hook.does}.\nAdd it?`, true)
  if (needsSdk(context))
    choices.installSdk ??= await confirm(
      "Children on Claude Code need the Claude Agent SDK, which is under Anthropic's terms. Install it with npm?",
      true,
    )
  return choices
}
