// The deny rules and the sandbox of one Claude Code process, which follow the child's grants while it runs.

import { isDeepStrictEqual } from 'node:util'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import type { Grants } from '../../runtime/contract/sandbox.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { makeGrantedFolders } from '../granted-folders.ts'
import { MAX_NESTED } from '../guarded-entries.ts'
import { type Policy, policyOf, type Scope, type Withheld } from '../policy.ts'
import type { Command } from '../subprocess/program.ts'
import type { TurnAccess } from './access.ts'
import type { Commands } from './commands.ts'
import { type CommandProtection, protectFromCommands } from './protection.ts'
import type { DenyRules } from './rules.ts'
import { deniedByRule, shellSandbox, whyNoShell } from './sandbox.ts'
import type { Query } from './sdk.ts'
import { withheldBy } from './withheld.ts'

export interface WorkerConfig {
  launch: Launch
  command: Command
  /** The variables that the provider's settings pass to the program. */
  passEnv: readonly string[]
  /** Prepares them when it is first called. */
  commands: (scope: Scope) => Commands
}

interface ConfinementInputs {
  turn: Turn
  access: TurnAccess
  rules: DenyRules
  hasOurShell: boolean
}

export class Confinement {
  /** The process, once it runs. */
  query?: Query
  /** What `Bash` has been held to in this turn, the latest last. None if the child has no `Bash`. */
  private readonly stages: { policy: Policy; protection: CommandProtection }[] = []
  private applied?: Grants
  private following: Promise<unknown> = Promise.resolve()

  constructor(
    private readonly config: WorkerConfig,
    private readonly inputs: ConfinementInputs,
  ) {}

  get hasBash(): boolean {
    return this.stages.length > 0
  }

  /** The settings to start with. */
  async begin(withheld: Withheld, wantsBash: boolean): Promise<{ permissions: JsonObject; sandbox?: JsonObject }> {
    const { turn, access, hasOurShell } = this.inputs
    const scope = access.scope()
    const cause = wantsBash ? await this.addStage(scope, withheld) : undefined
    if (cause && !hasOurShell) turn.record({ type: 'note', text: `It had no shell: ${cause}.` })
    this.applied = scope.grants
    return this.settings(scope, withheld)
  }

  /** Await it before each tool call. If it rejects, what a granted folder hides may not be closed yet. */
  follow(): Promise<void> {
    const done = this.following.then(() => this.applyGrants())
    this.following = done.catch(() => {})
    return done
  }

  /** For the model, if Claude Code's sandbox cannot open all that was granted. */
  whatBashLacks(): string | undefined {
    const { policy, protection } = this.stages.at(-1) ?? {}
    const isOpen = (folder: string): boolean =>
      !!policy?.writeRoots?.includes(folder) && !protection?.readOnlyPaths.some((path) => isWithin(path, folder))
    const closed = this.applied?.write.filter((folder) => !isOpen(folder)) ?? []
    if (closed.length === 0) return undefined
    const other = this.inputs.hasOurShell ? ' or the tool mcp__subagent__shell' : ''
    return `Bash cannot write in ${closed.join(', ')}. Use your file tools${other} there.`
  }

  async beforeCommand(id: string): Promise<void> {
    await this.stages.at(-1)?.protection.placeholders.hold(id)
  }

  afterCall(id: string): void {
    for (const { protection } of this.stages) void protection.placeholders.release(id)
  }

  async end(ranCommand: boolean): Promise<void> {
    await this.following
    for (const { protection } of this.stages) await protection.placeholders.releaseAll()
    if (ranCommand) for (const { protection } of this.stages) await protection.report(this.inputs.turn)
  }

  private async applyGrants(): Promise<void> {
    const { turn, access, rules } = this.inputs
    const scope = access.scope()
    if (isDeepStrictEqual(scope.grants, this.applied)) return
    const withheld = await withheldBy(rules, turn.signal)
    if (this.hasBash && !isDeepStrictEqual(scope.grants?.write, this.applied?.write))
      await this.addStage(scope, withheld)
    await this.query?.applyFlagSettings(this.settings(scope, withheld))
    this.applied = scope.grants
  }

  /** Returns why `Bash` cannot be held to this scope, if so. */
  private async addStage(scope: Scope, withheld: Withheld): Promise<string | undefined> {
    const { launch, command } = this.config
    makeGrantedFolders(scope)
    const policy = policyOf(scope)
    const cause = launch.sandbox === 'full-access' ? undefined : whyNoShell(scope, policy, command.env)
    if (cause) return cause
    const protection = await protectFromCommands(launch, policy)
    const isTooLarge = protection.isTooLarge || withheld.unreadable.length + withheld.unwritable.length > MAX_NESTED
    // Our own shell then runs the commands.
    if (isTooLarge && this.inputs.hasOurShell) return 'too many paths are closed'
    this.stages.push({ policy, protection })
    return undefined
  }

  private settings(scope: Scope, withheld: Withheld): { permissions: JsonObject; sandbox?: JsonObject } {
    const { command, passEnv, commands } = this.config
    const hidden = deniedByRule(policyOf(scope)).map((path) => `Read(/${path})`)
    const permissions = { deny: [...hidden, ...this.inputs.rules.forClaude(withheld)] }
    const stage = this.stages.at(-1)
    if (!stage || scope.sandbox === 'full-access') return { permissions }
    const { readOnlyPaths } = stage.protection
    const inputs = { env: command.env, passEnv, readOnlyPaths, temporary: commands(scope).temporary }
    return { permissions, sandbox: shellSandbox(scope, stage.policy, inputs) }
  }
}
