// An activation's place in the process that runs its turns: what the setups gave it, and the opening of its workers.

import { askableKinds } from '../contract/askable.ts'
import type { Capability, Child, Errand, Launch } from '../contract/provider.ts'
import type { Context } from '../contract/settings.ts'
import { readRecord } from '../git/record.ts'
import { patiently } from '../util/shortage.ts'
import { FolderWatch } from './folder-watch.ts'
import { checkVendor } from './fork-vendor.ts'
import { instructionsFor, workInstructions } from './instructions.ts'
import { withRoom } from './program-room.ts'
import type { Toolkit } from './toolkit.ts'
import { canGrant } from './traits.ts'
import { type TurnPort, turnOf } from './turn-port.ts'

export interface Opening extends Omit<Launch, 'instructions' | 'tools'> {
  /** What its worktree lacks. */
  lacks: string[]
  signal: AbortSignal
}

export interface OpenWorker {
  /** A plugin's driver may return anything. */
  run(turn: TurnPort): Promise<unknown>
  whyNot(errand: Errand): Promise<string | undefined>
  hasJobs(): Promise<boolean>
  close(): Promise<void>
}

export interface Seat {
  open(opening: Opening): Promise<OpenWorker>
  /** Takes the setups back. */
  close(): Promise<void>
}

async function open(
  { registry, childTools }: Toolkit,
  child: Child,
  { capabilities, watch }: { capabilities: ReadonlySet<Capability>; watch: FolderWatch },
  { lacks, signal, ...given }: Opening,
): Promise<OpenWorker> {
  const { descriptor, sandbox, context } = given
  watch.begin(given)
  const halt = watch.halt()
  if (halt)
    return { run: async () => halt, whyNot: async () => undefined, hasJobs: async () => false, async close() {} }
  const driver = registry.driver(descriptor.driver, context)
  await checkVendor(driver, descriptor, context)
  const tools = await childTools(child, sandbox)
  signal.throwIfAborted()
  const mayCommit = sandbox !== 'read-only' && !!descriptor.worktree && !!readRecord(descriptor.worktree.path)
  const askable = canGrant(driver, descriptor) ? askableKinds(descriptor.toolFilter, context.settings) : []
  const launch: Launch = {
    ...given,
    instructions: [
      instructionsFor(sandbox, context.settings, askable),
      ...[...capabilities].flatMap((capability) => capability.instructions ?? []),
      ...workInstructions(descriptor, mayCommit, lacks),
    ].join('\n'),
    tools: ({ delegation } = { delegation: true }) => [
      ...(delegation ? tools : []),
      ...[...capabilities].flatMap((capability) => capability.tools ?? []),
    ],
  }
  const worker = await patiently(() => driver.open(launch, signal), { signal })
  const opened: OpenWorker = {
    run: async (turn) => watch.during(turnOf(turn, driver, launch), async (watched) => worker.run(watched)),
    whyNot: async (errand) => worker.whyNot?.(errand),
    hasJobs: async () => worker.hasJobs?.() ?? false,
    close: async () => worker.close?.(),
  }
  return driver.inProcess ? opened : withRoom(opened, given.depth)
}

/** Installs the setups, and throws if one of them does. */
export function takeSeat(toolkit: Toolkit, { child }: { context: Context; child: Child }): Seat {
  const installed = toolkit.setups.install(child)
  const watch = new FolderWatch()
  return {
    open: (opening) => open(toolkit, child, { capabilities: installed.capabilities, watch }, opening),
    async close() {
      watch.close()
      installed.dispose()
    },
  }
}
