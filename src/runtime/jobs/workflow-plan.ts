// Checks a workflow's run, and creates nothing.

import type { WorkflowOptions } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { DESCRIPTOR_VERSION, type Descriptor, type EventOf, type Rights } from '../contract/events.ts'
import type { Fingerprint } from '../contract/fingerprint.ts'
import { checkSize, checkText } from '../contract/input-limits.ts'
import type { Origin } from '../contract/origin.ts'
import { allowsTool } from '../contract/tool-filter.ts'
import { WORKFLOW_DRIVER } from '../contract/workflow.ts'
import { allHandled } from '../util/exhaustive.ts'
import { labelOf } from '../util/label.ts'
import { checkRoomToLoad } from '../util/process-limits.ts'
import { fingerprintOn } from './fingerprint.ts'
import { mayFork, takeSnapshot } from './fork-snapshot.ts'
import type { Requester, Source } from './requester.ts'
import { grantDepth, grantErrand, sandboxOf } from './rights.ts'
import type { Toolkit } from './toolkit.ts'
import { type Traits, traitsOf } from './traits.ts'

type Script = Pick<EventOf<'message'>, 'text' | 'workflow'>

interface RunRequest extends Requester {
  options: Omit<WorkflowOptions, 'resumeFrom'>
  /** Of the run that it resumes. */
  earlier: Script | undefined
  origin: Origin | undefined
  /** The calling agent. */
  self: () => Source | undefined
  salt: string
  signal: AbortSignal
}

interface RunPlan {
  depth: number
  descriptor: Descriptor
  rights: Rights
  content: Script & { fingerprint: Fingerprint }
  traits: Traits
}

/** A run that is resumed with neither has the same script, or what is now saved under the same name. */
function chooseScript({ script, name }: RunRequest['options'], earlier: Script | undefined): string | { name: string } {
  if (script !== undefined && name !== undefined)
    throw new Refusal('INVALID_ARGUMENT', 'Give either script or the name of a saved one, not both.')
  const saved = script === undefined ? (name ?? earlier?.workflow?.name) : undefined
  const chosen = saved === undefined ? (script ?? earlier?.text) : { name: saved }
  if (chosen !== undefined) return chosen
  throw new Refusal('INVALID_ARGUMENT', 'Give script, or the name of one that is saved in .claude/workflows.')
}

export async function planWorkflow(
  { registry, scripts }: Toolkit,
  { options, earlier, origin, self, salt, signal, ...caller }: RunRequest,
): Promise<RunPlan> {
  const { context, agent } = caller
  const toolFilter = agent?.descriptor.toolFilter
  if (!allowsTool(toolFilter, 'subagent'))
    throw new Refusal('UNAUTHORIZED', 'A workflow starts agents, and you have no subagent tool. Do the work yourself.')
  const { script, name: askedName, args = earlier?.workflow?.args, label, ...rest } = options
  allHandled(rest)
  const chosen = chooseScript({ script, name: askedName }, earlier)
  checkSize('args', JSON.stringify(args) ?? '')
  checkRoomToLoad()
  const { depth, maxDepth } = grantDepth(caller, [])
  const sandbox = sandboxOf(caller)
  // It is of no use unless its steps can start.
  grantDepth({ ...caller, workflow: { depth, sandbox } }, [])
  await grantErrand(caller, { kind: 'provider', what: 'workflow' })

  const cwd = agent?.descriptor.cwd ?? context.workspace
  const name = typeof chosen === 'string' ? undefined : chosen.name
  const text = typeof chosen === 'string' ? chosen : await scripts.load(chosen.name, { cwd, sandbox, context })
  const meta = await scripts.check(text)
  checkText('script', text)
  // A command that resumes a run has no conversation of its own.
  const kept = agent || origin ? undefined : earlier?.workflow?.caller
  const snapshot = mayFork(text, args, context)
    ? (kept ?? (await takeSnapshot(registry, { agent: self(), origin, context, signal })))
    : kept
  const descriptor: Descriptor = {
    type: 'descriptor',
    version: DESCRIPTOR_VERSION,
    mode: 'one-shot',
    role: 'workflow',
    label: labelOf(label, meta.name, name, meta.description, 'workflow'),
    provider: 'workflow',
    driver: WORKFLOW_DRIVER,
    toolFilter,
    cwd,
    ...(!agent && context.notes.length > 0 && { notes: context.notes }),
  }
  const driver = registry.driver(WORKFLOW_DRIVER, context)
  const fingerprint = fingerprintOn(driver, { context, descriptor, salt })
  return {
    depth,
    descriptor,
    rights: { type: 'rights', source: 'delegation', sandbox, maxDepth },
    content: {
      text,
      workflow: {
        name,
        args,
        sandbox,
        phases: meta.phases,
        label: label && descriptor.label,
        caller: snapshot,
      },
      fingerprint,
    },
    traits: traitsOf(driver, descriptor, context),
  }
}
