import { existsSync } from 'node:fs'
import type { StartOptions } from '../contract/api.ts'
import { asRefusal, Refusal } from '../contract/errors.ts'
import {
  asksForValue,
  DESCRIPTOR_VERSION,
  type Descriptor,
  type EventOf,
  type JsonObject,
  type Rights,
} from '../contract/events.ts'
import { MODEL_ALIASES } from '../contract/example-model.ts'
import type { Fingerprint } from '../contract/fingerprint.ts'
import type { AgentId } from '../contract/ids.ts'
import { checkSize, checkText } from '../contract/input-limits.ts'
import type { Origin } from '../contract/origin.ts'
import type { Capabilities, Provider } from '../contract/provider.ts'
import type { AgentDefinition, Sandbox } from '../contract/settings.ts'
import { planWorktree } from '../git/plan.ts'
import { allHandled } from '../util/exhaustive.ts'
import { labelOf } from '../util/label.ts'
import { checkRoomToLoad } from '../util/process-limits.ts'
import { attach, type Content } from './attach.ts'
import { fingerprintOn } from './fingerprint.ts'
import { chooseProvider, modelOf } from './fork-choice.ts'
import { planFork } from './fork-seed.ts'
import { grantTools } from './grant-tools.ts'
import { acceptSchema } from './output-schema.ts'
import { answered } from './plugin-deadline.ts'
import type { Requester, Source, Sources } from './requester.ts'
import { grantCheck, grantCwd, grantDepth, grantErrand, grantSandbox, sandboxOf } from './rights.ts'
import { baseFor, folderOf } from './start-base.ts'
import { prepare, unsupported } from './start-prepare.ts'
import type { Toolkit } from './toolkit.ts'
import { type Traits, traitsOf } from './traits.ts'

/** All that is needed to create a child. */
interface StartPlan {
  depth: number
  descriptor: Descriptor
  rights: Rights
  /** What a fork takes over from its source. */
  inherited: EventOf<'seed' | 'state'>[]
  outputSchema?: JsonObject
  content: Content & { intro?: string }
  fingerprint: Fingerprint
  traits: Traits
}

interface Start extends Requester {
  id: AgentId
  options: StartOptions
  origin?: Origin
  sources: Sources
  salt: string
  signal: AbortSignal
}

/** The call's options with what its named agent fixes. */
function withNamedAgent(options: StartOptions, named: AgentDefinition | undefined): StartOptions {
  const worktree = options.worktree ?? (options.base === undefined ? named?.worktree : true)
  const fixed = { ...options, mode: options.mode ?? named?.mode, worktree }
  for (const key of ['provider', 'model', 'persona'] as const) {
    if (named?.[key] === undefined) continue
    if (options[key] !== undefined && options[key] !== named[key]) {
      throw new Refusal(
        'INVALID_ARGUMENT',
        `The agent "${options.agent}" fixes its own ${key}. Leave out ${key}, or agent.`,
      )
    }
    fixed[key] = named[key]
  }
  return fixed
}

function checkCapabilities(provider: Provider, needs: [keyof Capabilities, string, unknown][]): void {
  for (const [capability, option, value] of needs) {
    if (value !== undefined && !provider.capabilities[capability])
      throw unsupported(provider, `${option} (${capability})`)
  }
}

/** The paths in a fork's history are relative to its source's folder. A worktree stays its owner's alone. */
function chooseCwd(caller: Requester, asked: string | undefined, source: Source | undefined, sandbox: Sandbox): string {
  const { cwd, worktree } = source?.session.descriptor ?? {}
  if (asked !== undefined || cwd === undefined || worktree || !existsSync(cwd)) return grantCwd(caller, asked, sandbox)
  try {
    return grantCwd(caller, cwd, sandbox)
  } catch (error) {
    const { code, detail } = asRefusal(error)
    throw new Refusal(code, `A fork starts in its source's folder unless it is given a cwd, and ${detail}`)
  }
}

/** A saved script, like an agent file, may be written for Claude Code and run where its aliases name no model. */
function chooseModel(
  provider: Provider,
  { context, workflow }: Requester,
  asked: string | undefined,
  inAgentFile: string | undefined,
): { model?: string; notes: string[] } {
  const isSavedAlias = workflow?.hasSavedCode && asked !== undefined && Object.hasOwn(MODEL_ALIASES, asked)
  const preferred = isSavedAlias ? asked : asked === undefined ? inAgentFile : undefined
  if (preferred === undefined) return { model: asked, notes: [] }
  if (provider.knowsModel?.(preferred, context)) return { model: preferred, notes: [] }
  return {
    notes: [
      `Its ${isSavedAlias ? 'script' : 'agent file'} asks for the model "${preferred}", which "${provider.name}" does not know, so it runs on the default model.`,
    ],
  }
}

function chooseSkills(provider: Provider, skills: string[] | undefined): { skills?: string[]; notes: string[] } {
  if (skills === undefined || provider.capabilities.skills) return { skills, notes: [] }
  return {
    notes: [`It does not start with the skills of its agent file, since "${provider.name}" cannot be given any.`],
  }
}

/** Checks a start from end to end and creates nothing. */
export async function planStart(
  toolkit: Toolkit,
  { id, options: asked, origin, sources, salt, signal, ...caller }: Start,
): Promise<StartPlan> {
  const { context, agent: parent } = caller
  checkText('prompt', asked.prompt)
  checkSize('persona', asked.persona ?? '')
  checkRoomToLoad()
  const named = asked.agent === undefined ? undefined : await toolkit.namedAgent(context, asked.agent)
  const {
    agent: _named,
    prompt,
    label,
    mode,
    provider: providerName,
    model: askedModel,
    effort,
    files,
    persona,
    tools,
    denyTools,
    outputSchema: askedSchema,
    cwd: askedCwd,
    sandbox: askedSandbox,
    maxDepth: askedDepth,
    worktree,
    forkFrom,
    base,
    check,
    ...rest
  } = withNamedAgent(asked, named)
  allHandled(rest)
  const namedCap = named?.maxDepth === 'provider-managed' ? undefined : named?.maxDepth
  const { depth, maxDepth } = grantDepth(caller, [askedDepth, namedCap])
  const sandbox = grantSandbox(caller, named, askedSandbox)
  const outputSchema = askedSchema && (await acceptSchema(askedSchema))

  const isFiltered = [tools, denyTools, named?.tools, named?.denyTools, parent?.descriptor.toolFilter].some(Boolean)
  const choosing = {
    ...caller,
    isFiltered,
    provider: providerName,
    forkFrom,
    model: askedModel,
    origin,
    sources,
    signal,
  }
  const { provider, source, agent: sourceAgent } = await chooseProvider(toolkit, choosing)
  const known = provider.capabilities.toolFilter
    ? [...toolkit.toolNames(context), ...(provider.toolNames?.(context) ?? [])]
    : undefined
  const { toolFilter, notes: toolNotes } = grantTools(caller, { named, asked: { tools, denyTools }, known })
  const { model, notes: modelNotes } = chooseModel(provider, caller, askedModel, named?.preferredModel)
  const { skills, notes: skillNotes } = chooseSkills(provider, named?.skills)
  checkCapabilities(provider, [
    ['outputSchema', 'output_schema', asksForValue(outputSchema) ? outputSchema : undefined],
    ['depthLimit', 'a numeric maxDepth', askedDepth ?? namedCap],
    ['toolFilter', 'tools or deny_tools, whether asked for or inherited', toolFilter],
    ['persona', 'persona', persona],
    ['model', 'model', model],
    ['effort', 'effort', effort],
  ])

  const start = baseFor(sources, { base, worktree, source: sourceAgent })
  const cwd = chooseCwd(caller, askedCwd ?? (start && folderOf(start, caller)), sourceAgent, sandbox)
  if (check !== undefined) grantCheck(caller, check, toolkit.sandboxes.whyNoCommands({ cwd, sandbox, context }))
  if (check !== undefined) await grantErrand(caller, { kind: 'check', what: check })
  if (provider.driver.name !== parent?.descriptor.driver)
    await grantErrand(caller, { kind: 'provider', what: provider.name })
  const parentModel = parent?.descriptor.driver === provider.driver.name ? parent.descriptor.model : undefined
  const sourceModel = modelOf(source, provider, context)
  const wished = named?.effort ?? (model === undefined ? source?.effort : undefined)
  const parentSandbox = parent && sandboxOf(caller)
  const delegation = {
    context,
    cwd,
    sandbox,
    parentSandbox,
    model,
    inheritedModel: sourceModel ?? parentModel,
    sourceModel,
    isFork: source !== undefined,
    effort,
    persona,
    toolFilter,
    signal,
  }
  const prepared = await answered(toolkit.registry, provider.driver, prepare(provider, delegation, { mode, wished }))
  const isolated = worktree ? await planWorktree(id, { from: cwd, base: start }, context) : undefined
  const notes = [
    parent ? [] : context.notes,
    named?.notes,
    toolNotes,
    modelNotes,
    skillNotes,
    prepared.notes,
    isolated?.notes,
  ].flatMap((some) => some ?? [])

  const descriptor: Descriptor = {
    type: 'descriptor',
    version: DESCRIPTOR_VERSION,
    mode: prepared.mode,
    label: labelOf(label, prompt),
    provider: provider.name,
    driver: provider.driver.name,
    model: prepared.model,
    ...(named?.model !== undefined && { isModelFixed: true }),
    effort: prepared.effort,
    persona,
    skills,
    toolFilter,
    cwd: isolated?.cwd ?? cwd,
    worktree: isolated?.worktree,
    check,
    data: prepared.data,
    ...(notes.length > 0 && { notes }),
  }

  const { driver } = provider
  const content = await attach(toolkit.sandboxes, caller, { text: prompt, paths: files, driver, descriptor })
  const forking = source && planFork(source, { driver, descriptor, message: content.text }, { context, signal })
  const fork = forking && (await answered(toolkit.registry, driver, forking))

  return {
    depth,
    descriptor: fork?.descriptor ?? descriptor,
    content: { ...content, intro: fork?.intro },
    rights: { type: 'rights', source: 'delegation', sandbox, maxDepth, maxSteps: named?.maxSteps },
    inherited: fork?.inherited ?? [],
    outputSchema,
    fingerprint: fingerprintOn(provider.driver, { context, descriptor, salt }),
    traits: traitsOf(provider.driver, descriptor, context),
  }
}
