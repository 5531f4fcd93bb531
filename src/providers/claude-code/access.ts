// What one turn may ask a person for, and has been granted. No grant overrides the user's deny rules.

import { Refusal } from '../../runtime/contract/errors.ts'
import type { Launch, Tool, Turn } from '../../runtime/contract/provider.ts'
import type { Access } from '../../runtime/contract/sandbox.ts'
import { grantable } from '../grantable.ts'
import type { Scope } from '../policy.ts'
import { accessTools } from '../request-access.ts'
import { passUp, type RequestAccess } from '../subprocess/pass-up.ts'
import type { DenyRules } from './rules.ts'
import { withheldBy } from './withheld.ts'

export class TurnAccess {
  /** `request_access`, where it may ask. */
  readonly tools: Tool[]
  private readonly request?: RequestAccess
  /** The hosts that a command has tried to reach, and that nobody has decided on yet. */
  private readonly openHosts = new Map<string, Promise<string>>()

  constructor(
    private readonly launch: Launch,
    private readonly turn: Turn,
    private readonly rules: DenyRules,
  ) {
    const { requestAccess } = turn
    const request: RequestAccess | undefined =
      requestAccess &&
      (async (access, reason, signal) => {
        await this.requireNotDenied(access)
        return requestAccess(access, reason, signal)
      })
    this.tools = accessTools(launch, {
      requestAccess: request,
      signal: turn.signal,
      record: (fact) => turn.record(fact),
    })
    if (this.tools.length > 0) this.request = request
  }

  /** As it is now. */
  scope(): Scope {
    const { descriptor, sandbox, context } = this.launch
    const grants = this.rules.allowedOf(this.launch.grants())
    return { cwd: descriptor.cwd, sandbox, context, grants, mayAsk: this.request !== undefined }
  }

  /** Waits for the person's answer, and throws a denial. Does nothing where nobody can be asked. */
  async passUp(access: Access, reason: string): Promise<void> {
    if (this.request) await passUp(this.request, access, reason, this.turn.signal)
  }

  /** The same for a command that is already running, and that may give up before the answer comes. */
  async passUpHost(domain: string, reason: string): Promise<void> {
    if (!this.request) throw new Error(`You may not reach ${domain}.`)
    const asking = this.passUp({ domain }, reason)
    const outcome = asking.then(
      () => `The user has now allowed ${domain}. Run a command that gave up waiting for it again.`,
      () => `The user did not allow ${domain}.`,
    )
    this.openHosts.set(domain, outcome)
    await asking.finally(() => this.openHosts.delete(domain))
  }

  /** Waits for the answers that commands did not wait for, and returns what to tell the model of them. */
  async lateAnswers(): Promise<string> {
    return (await Promise.all(this.openHosts.values())).join('\n')
  }

  private async requireNotDenied(asked: Access): Promise<void> {
    const withheld = await withheldBy(this.rules, this.turn.signal)
    const access = grantable({ ...this.scope(), withheld }, asked) ?? asked
    const why = 'domain' in access ? this.rules.whyNoDomain(access.domain) : undefined
    if (why !== undefined) throw new Refusal('UNAUTHORIZED', why)
  }
}
