import type { Activation } from './activation.ts'
import type { Core } from './core.ts'
import { historyOf } from '../session/history.ts'
import { instructionsFor } from './instructions.ts'
import type { StopReason } from '../contract/notice.ts'
import type { Driver, Launch, Worker } from '../contract/provider.ts'
import { sandboxOf } from './rights.ts'
import type { Context } from '../contract/settings.ts'
import { enterWorktree } from '../git/worktree.ts'

/** How long a worker or a driver may take to close before the runtime goes on without it. */
const CLOSE_MS = 20_000

export async function closeInTime(what: string, close: () => void | Promise<void>): Promise<void> {
  let timer: NodeJS.Timeout | undefined
  const overdue = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`${what} did not close within ${CLOSE_MS / 1000} s`)), CLOSE_MS)
  })
  try {
    await Promise.race([close(), overdue])
  } finally {
    clearTimeout(timer)
  }
}

/** An activation's worker: opened within a turn, and kept for the next one where that is safe. */
export class WorkerHolder {
  private held?: { opened: Promise<Worker>; context: Context; inProcess: boolean }

  constructor(
    private readonly core: Core,
    private readonly activation: Activation,
  ) {}

  get isOpen(): boolean {
    return this.held !== undefined
  }

  driver(context: Context): Driver {
    return this.core.registry.driver(this.activation.agent.session.descriptor.driver, context)
  }

  async open(context: Context, signal: AbortSignal): Promise<Worker> {
    // A new key or a lower ceiling applies from the next turn. An external one-shot may not survive being reopened.
    const canReopen = this.held?.inProcess || this.activation.agent.session.descriptor.mode === 'continuable'
    if (this.held?.context !== context && canReopen) await this.close()
    signal.throwIfAborted()
    const driver = this.driver(context)
    // Held from the start, so that one which opens after its turn has ended is still closed.
    const held = (this.held ??= {
      opened: this.launch(driver, context, signal),
      context,
      inProcess: driver.inProcess ?? false,
    })
    try {
      return await held.opened
    } catch (error) {
      if (this.held === held) this.held = undefined
      throw error
    }
  }

  /** After a failure the next turn starts from the log, not from what the worker remembers, which may lack this one. */
  async turnEnded(reason: StopReason): Promise<void> {
    if (reason === 'error' || (reason !== 'completed' && this.held?.inProcess)) await this.close()
  }

  /** Never rejects and never hangs: the parent must learn how the child ended, whatever a driver does. */
  async close(): Promise<void> {
    const { held } = this
    if (!held) return
    this.held = undefined
    const close = async (): Promise<void> => (await held.opened).close?.()
    await closeInTime(`The worker of ${this.activation.agent.id}`, close).catch(this.core.warn)
  }

  private async launch(driver: Driver, context: Context, signal: AbortSignal): Promise<Worker> {
    const { activation } = this
    const { agent } = activation
    const { header, descriptor, state } = agent.session
    if (descriptor.worktree) await enterWorktree(descriptor.worktree, descriptor.cwd, context.env)
    signal.throwIfAborted()
    const capabilities = activation.capabilities()
    const tools = this.core.childTools(activation.child)
    const sandbox = sandboxOf(activation)
    const added = [...capabilities].flatMap((capability) => capability.instructions ?? [])
    const launch: Launch = {
      id: agent.id,
      depth: header.depth,
      descriptor,
      sandbox,
      context,
      instructions: [instructionsFor(sandbox), ...added].join('\n'),
      state,
      tools: () => [...tools, ...[...capabilities].flatMap((capability) => capability.tools ?? [])],
      history: () => historyOf(agent.events()),
    }
    return driver.open(launch, signal)
  }
}
