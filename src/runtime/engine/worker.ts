import { askableKinds } from '../contract/askable.ts'
import type { Descriptor } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import type { StopReason } from '../contract/notice.ts'
import type { Capability, Child, Driver, Errand, Launch, Tool, Worker } from '../contract/provider.ts'
import { type Context, narrower, type Sandbox } from '../contract/settings.ts'
import type { Registry } from '../extensions/registry.ts'
import { readRecord } from '../git/record.ts'
import { grantsOf } from '../session/access.ts'
import { historyOf } from '../session/history.ts'
import type { Agent } from '../store/agent.ts'
import { instructionsFor, workInstructions } from './instructions.ts'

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

export interface WorkerDeps {
  registry: Registry
  childTools: (child: Child, sandbox: Sandbox) => Promise<Tool[]>
  warn: (error: unknown) => void
}

/** What a worker is told of its activation. */
interface ActivationView {
  child: Child
  agent(): Agent
  capabilities(): ReadonlySet<Capability>
  liveChildren(): AgentId[]
  /** Makes its worktree ready, if it has one. Returns what that lacks. */
  enterWorktree(signal: AbortSignal): Promise<string[]>
}

/** An activation's worker: opened within a turn, and kept for the next one where that is safe. */
export class WorkerHolder {
  private held?: { opened: Promise<Worker>; context: Context; descriptor: Descriptor; inProcess: boolean }

  constructor(
    private readonly deps: WorkerDeps,
    private readonly activation: ActivationView,
  ) {}

  get isOpen(): boolean {
    return this.held !== undefined
  }

  driver(context: Context): Driver {
    return this.deps.registry.driver(this.activation.child.descriptor.driver, context)
  }

  /** False for a driver that is missing, which the turn then reports. */
  confirmsInput(context: Context): boolean {
    try {
      return this.driver(context).confirmsInput ?? false
    } catch {
      return false
    }
  }

  async open(context: Context, signal: AbortSignal): Promise<Worker> {
    // A new key or a lower ceiling applies from the next turn. An external one-shot may not survive being reopened.
    const { descriptor } = this.activation.agent().session
    const canReopen = this.held?.inProcess || descriptor.mode === 'continuable'
    if ((this.held?.context !== context || this.held.descriptor !== descriptor) && canReopen) await this.close()
    signal.throwIfAborted()
    const driver = this.driver(context)
    // Stored before it resolves, so that a worker which opens after its turn has ended is still closed.
    const held = (this.held ??= {
      opened: this.launch(driver, context, signal),
      context,
      descriptor,
      inProcess: driver.inProcess ?? false,
    })
    try {
      return await held.opened
    } catch (error) {
      if (this.held === held) this.held = undefined
      throw error
    }
  }

  async whyNot(errand: Errand): Promise<string | undefined> {
    return (await this.held?.opened)?.whyNot?.(errand)
  }

  /** Closes the worker after a failed turn. Its memory may lack that turn, so the next one starts from the log. */
  async turnEnded(reason: StopReason): Promise<void> {
    if (reason === 'error' || (reason !== 'completed' && this.held?.inProcess)) await this.close()
  }

  /** Never rejects and never hangs: the parent must learn how the child ended, whatever a driver does. */
  async close(): Promise<void> {
    const { held } = this
    if (!held) return
    this.held = undefined
    const close = async (): Promise<void> => (await held.opened).close?.()
    await closeInTime(`The worker of ${this.activation.child.id}`, close).catch(this.deps.warn)
  }

  private async launch(driver: Driver, context: Context, signal: AbortSignal): Promise<Worker> {
    const { activation } = this
    const agent = activation.agent()
    const { header, descriptor, rights, state } = agent.session
    const lacks = await activation.enterWorktree(signal)
    signal.throwIfAborted()
    const capabilities = activation.capabilities()
    const sandbox = narrower(activation.child.context().settings.sandbox, rights.sandbox)
    const tools = await this.deps.childTools(activation.child, sandbox)
    signal.throwIfAborted()
    const mayCommit = sandbox !== 'read-only' && !!descriptor.worktree && !!readRecord(descriptor.worktree.path)
    const added = [...capabilities].flatMap((capability) => capability.instructions ?? [])
    const launch: Launch = {
      id: agent.id,
      depth: header.depth,
      descriptor,
      sandbox,
      context,
      instructions: [
        instructionsFor(
          sandbox,
          context.settings,
          canGrant(driver, descriptor) ? askableKinds(descriptor.toolFilter, context.settings) : [],
        ),
        ...added,
        ...workInstructions(descriptor, mayCommit, lacks),
      ].join('\n'),
      state,
      tools: ({ delegation } = { delegation: true }) => [
        ...(delegation ? tools : []),
        ...[...capabilities].flatMap((capability) => capability.tools ?? []),
      ],
      grants: () => grantsOf(agent.session, context.settings),
      history: () => historyOf(agent.events()),
      children: () => [...new Set([...agent.session.heardFrom, ...activation.liveChildren()])],
    }
    return driver.open(launch, signal)
  }
}

export function canGrant(driver: Driver, descriptor: Descriptor): boolean {
  return typeof driver.canGrant === 'function' ? driver.canGrant(descriptor) : (driver.canGrant ?? false)
}
