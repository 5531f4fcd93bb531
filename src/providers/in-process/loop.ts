import type { Entry, Fact } from '../../runtime/contract/events.ts'
import type { Launch, Turn, Worker } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import { patiently } from '../../runtime/util/shortage.ts'
import { loadGuidance } from '../instructions/load.ts'
import { NearbyInstructions } from '../instructions/nearby.ts'
import { preloadSkills } from '../instructions/skill-text.ts'
import { SKILL, skillTool } from '../instructions/skill-tool.ts'
import { memoized } from '../memoized.ts'
import { accessTools, liveScope } from '../request-access.ts'
import type { Toolbox } from './calls.ts'
import type { ServerPool } from './mcp/pool.ts'
import { ChildServers } from './mcp/tools.ts'
import { contextTokensOf } from './models/local/context-size.ts'
import type { Model } from './models/wire/apis.ts'
import { openShell, SHELL } from './shell/shell.ts'
import { loggedSituation, type Situation, situationFor, withDates } from './situation.ts'
import { openSteps } from './steps.ts'
import { structuredOutput } from './structured-output.ts'
import { systemPrompt } from './system-prompt.ts'
import { workspaceTools } from './workspace/tools.ts'

/** Under this, the full prompt and all the tools would leave too little room to work in. */
const SMALL_CONTEXT_TOKENS = 8000

export async function openLoop(launch: Launch, model: Model, pool: ServerPool, signal: AbortSignal): Promise<Worker> {
  const { descriptor, context } = launch
  const filter = descriptor.toolFilter
  const contextTokens = await contextTokensOf(model, signal)
  const onlyMarkdown = !allowsTool(filter, 'read_file')
  const guidance = await loadGuidance({ cwd: descriptor.cwd, context, onlyMarkdown }, contextTokens)
  const preloaded = await patiently(() => preloadSkills(guidance, descriptor.skills), { signal })
  const isBrief = contextTokens < SMALL_CONTEXT_TOKENS
  // A caller that listed its tools has chosen them.
  const delegation = !isBrief || filter?.allow !== undefined
  // A user's agent keeps its name.
  const isNameTaken = Object.values(context.settings.agents).some(({ toolName }) => toolName === SKILL)
  const offersSkills = guidance.skills.length > 0 && allowsTool(filter, SKILL) && !isNameTaken

  let current: Turn | undefined
  /** What the next turn records first: notes on its start, and what background commands report between two turns. */
  const waiting: Fact[] = []
  const record: Turn['record'] = (fact) => (current ? current.record(fact) : void waiting.push(fact))
  const notes = [...guidance.notes, ...(offersSkills ? guidance.skillNotes : []), ...preloaded.notes]
  for (const text of notes) record({ type: 'note', text })
  if (!delegation && launch.tools({ delegation }).length < launch.tools().length) {
    const text = `It had no tools to delegate with: they would crowd a context of ${contextTokens} tokens. They come with ${SMALL_CONTEXT_TOKENS}, or if "tools" names them.`
    record({ type: 'note', text })
  }

  const nearby = new NearbyInstructions(guidance, record)
  const scope = liveScope(launch, () => current)
  const workspace = Object.assign(scope, {
    record,
    touched: (path: string) => nearby.touch(path),
    depth: launch.depth,
    hasWorktree: descriptor.worktree !== undefined,
  })
  // Made anew for each granted host, which brings web_fetch or changes its description.
  const toolsWith = memoized((_hosts: string) => workspaceTools(workspace, filter))
  const skill = offersSkills ? [skillTool(guidance, workspace)] : []
  const shell = openShell(workspace)
  const servers = new ChildServers(pool, launch)
  let known: Situation | undefined = loggedSituation(launch)
  let runSteps = openSteps(launch, model)

  return {
    async run(turn) {
      current = turn
      for (const fact of waiting.splice(0)) turn.record(fact)
      const patience = { signal: turn.signal }
      const situation = (known = await patiently(() => situationFor(turn, launch, guidance.project, known), patience))
      // The log has this input without its date, so the conversation is built anew.
      if (situation.days.length > 0)
        runSteps = openSteps({ ...launch, history: () => withDates(launch.history(), situation) }, model)
      const output = turn.output ? [structuredOutput(turn.output)] : []
      const { tools: served, withheld } = await servers.list(turn)
      const commands = allowsTool(filter, SHELL) ? await patiently(() => shell.tools(), patience) : []
      const asking = accessTools(launch, turn)
      const toolbox = (seen: { entries: readonly Entry[] }): Toolbox => {
        shell.follows(seen.entries)
        const onFiles = [...toolsWith(launch.grants().domains.join()), ...commands]
        // A request is ordered, so that the calls after it wait for the answer.
        const ordered = [...nearby.addTo(onFiles, seen), ...asking, ...served]
        return { tools: [...launch.tools({ delegation }), ...ordered, ...skill, ...output], ordered, withheld, filter }
      }
      const prompt = systemPrompt(
        { launch, guidance, situation, offersSkills, ownSkills: preloaded.text, isBrief, noShell: shell.absence },
        turn,
      )
      try {
        return await runSteps(turn, { ...prompt, toolbox })
      } finally {
        await shell.review()
        current = undefined
      }
    },
    hasJobs: () => shell.hasJobs,
    close: () => shell.close().finally(() => servers.release()),
  }
}
