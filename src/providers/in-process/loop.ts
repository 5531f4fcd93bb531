import type { Fact } from '../../runtime/contract/events.ts'
import type { Launch, Turn, Worker } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import type { Toolbox } from './calls.ts'
import type { ServerPool } from './mcp/pool.ts'
import { ChildServers } from './mcp/tools.ts'
import type { Model } from './models/apis.ts'
import { contextTokensOf } from './models/context-size.ts'
import { projectInstructions } from './project-instructions.ts'
import { openShell, SHELL } from './shell/shell.ts'
import { openSteps } from './steps.ts'
import { structuredOutput } from './structured-output.ts'
import { systemPrompt } from './system-prompt.ts'
import { workspaceTools } from './workspace/tools.ts'

export async function openLoop(launch: Launch, model: Model, pool: ServerPool, signal: AbortSignal): Promise<Worker> {
  const { descriptor, sandbox, context } = launch
  const filter = descriptor.toolFilter
  const project = await projectInstructions(descriptor.cwd, context, await contextTokensOf(model, signal))
  const runSteps = openSteps(launch, model)
  let current: Turn | undefined
  /** What background commands report between two turns. */
  const waiting: Fact[] = []
  const record: Turn['record'] = (fact) => (current ? current.record(fact) : void waiting.push(fact))
  const toolContext = { cwd: descriptor.cwd, sandbox, context, record }
  const workspace = workspaceTools(toolContext).filter(({ name }) => allowsTool(filter, name))
  const shell = openShell({ ...toolContext, depth: launch.depth, hasWorktree: descriptor.worktree !== undefined })
  const servers = new ChildServers(pool, launch)

  return {
    async run(turn) {
      current = turn
      for (const fact of waiting.splice(0)) turn.record(fact)
      for (const text of project.notes.splice(0)) turn.record({ type: 'note', text })
      const output = turn.output ? [structuredOutput(turn.output)] : []
      const { tools: served, withheld } = await servers.list(turn)
      const ordered = [...workspace, ...(allowsTool(filter, SHELL) ? shell.tools() : []), ...served]
      const toolbox = (): Toolbox => ({ tools: [...launch.tools(), ...ordered, ...output], ordered, withheld, filter })
      const system = systemPrompt(launch, project.text, turn)
      try {
        return await runSteps(turn, { system, toolbox })
      } finally {
        await shell.review()
        current = undefined
      }
    },
    close: () => shell.close().finally(() => servers.release()),
  }
}
