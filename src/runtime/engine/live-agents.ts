import type { Status } from '../contract/api.ts'
import type { AgentId } from '../contract/ids.ts'
import type { Child } from '../contract/provider.ts'
import type { Mode } from '../contract/settings.ts'
import { serversOf } from '../session/accounts.ts'
import type { Agent } from '../store/agent.ts'
import { Activation, type ActivationDeps } from './activation.ts'
import { Tree } from './budget.ts'
import type { Caller } from './caller.ts'
import { retryingLost } from './runners.ts'
import { TreeContexts, type TreeContextsDeps } from './tree-contexts.ts'

/** Begins activations, and finds the latest one of each live agent. */
export class LiveAgents {
  private readonly latest = new Map<string, Activation>()

  constructor(private readonly deps: ActivationDeps & TreeContextsDeps) {}

  get count(): number {
    return this.latest.size
  }

  get(id: string): Activation | undefined {
    return this.latest.get(id)
  }

  /** The activation that a message would join. */
  unsettled(id: string): Activation | undefined {
    const activation = this.get(id)
    return activation?.settlement ? undefined : activation
  }

  has(id: string): boolean {
    return this.latest.has(id)
  }

  all(): Activation[] {
    return [...this.latest.values()]
  }

  /** The first of each tree. */
  tops(): Activation[] {
    return this.all().filter((activation) => activation.top === activation)
  }

  statusOf(id: AgentId, mode: Mode): Status {
    return this.get(id)?.status ?? (mode === 'one-shot' ? 'done' : 'ready')
  }

  /**
   * Installs the setups if the agent needs a new activation. `accept` then checks and logs the message with no await,
   * and passes the agent to `begin`. If it does not get that far, nothing is left behind.
   */
  async activate<Result>(
    caller: Caller,
    child: Pick<Child, 'id' | 'descriptor'>,
    accept: (begin: (agent: Agent) => Activation) => Result,
  ): Promise<Result> {
    const parent = caller.activation
    const tree = parent?.tree ?? this.newTree()
    if (!parent) tree.contexts.set(caller.context)
    const activation = new Activation(this.deps, { ...child, server: caller.context.server }, tree, parent)
    try {
      if (!this.unsettled(child.id)) await retryingLost(() => activation.prepare())
      return accept((agent) => this.run(activation, agent))
    } finally {
      activation.discard()
    }
  }

  /** For an agent that was live when the last runtime died. It runs nothing until `resume`. Parents come first. */
  recover(agent: Agent): Activation {
    const parent = agent.parentId && this.get(agent.parentId)
    const child = { id: agent.id, descriptor: agent.session.descriptor }
    const activation = new Activation(this.deps, child, parent?.tree ?? this.newTree(), parent)
    activation.tree.restore(agent.session)
    activation.tree.contexts.lose(serversOf(agent.session))
    return this.run(activation, agent)
  }

  private newTree(): Tree {
    return new Tree(new TreeContexts(this.deps))
  }

  private run(activation: Activation, agent: Agent): Activation {
    const previous = this.get(agent.id)
    this.latest.set(agent.id, activation)
    activation.begin(agent, previous, () => {
      if (this.get(agent.id) === activation) this.latest.delete(agent.id)
    })
    return activation
  }
}
