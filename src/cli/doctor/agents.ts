import { loadAgents } from '../../config/agent-files/load.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type CheckLimits, type Finding, failureOf, withTimeout } from './check.ts'

const check = 'agent files'

/** A file that is left out may be a repository's, or meant for another program, so it is only a warning. */
export async function checkAgentFiles(limits: CheckLimits, context: Context): Promise<Finding[]> {
  try {
    const { agents, problems } = await withTimeout(limits, 'Check the disk that they are on', () => loadAgents(context))
    const count = agents.filter(({ file }) => file !== context.settingsFile).length
    return [
      { check, status: 'ok', message: `${count} loaded.` },
      ...problems.map(({ file, message }): Finding => ({ check: `agent file ${file}`, status: 'warning', message })),
    ]
  } catch (error) {
    return [{ check, ...failureOf(error) }]
  }
}

/** A failure for each agent in the settings that names an unknown provider. */
export function checkNamedProviders({ settings, settingsFile }: Context, offered: string[]): Finding[] {
  return Object.entries(settings.agents).flatMap(([name, { provider }]): Finding[] => {
    if (provider === undefined || offered.includes(provider)) return []
    const fix = `Set agents.${name}.provider in ${settingsFile} to one of: ${offered.join(', ')}.`
    return [{ check: `agents.${name}`, status: 'failure', message: `There is no provider "${provider}". ${fix}` }]
  })
}
