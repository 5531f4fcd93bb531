// Checks the context that a local server gives each model that the settings name.

import { chooseModel, type ModelChoice } from '../../providers/in-process/models/endpoint/choice.ts'
import { sizeOn } from '../../providers/in-process/models/local/context-size.ts'
import { findLocalServer, type LocalServer } from '../../providers/in-process/models/local/local-server.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type CheckLimits, type CheckResult, type Finding, withTimeout } from './check.ts'

/** With less, a child has room for a few files at most, and spends its steps on summaries. */
const ENOUGH_TOKENS = 16_000

function judge(server: LocalServer, choice: ModelChoice): CheckResult {
  const size = sizeOn(server, choice)
  if (!size) {
    const cause = 'Its server tells the size only once the model is loaded, and may give as few as 4096 tokens.'
    return { status: 'warning', message: `${cause} Load it and ask again, or ${server.howToEnlarge}.` }
  }
  const asked = server.ollama?.isNative ? ', which each request asks Ollama for' : ''
  const tools = server.takesTools === false ? ' Its chat template has no tools, so they are offered as text.' : ''
  const found = `${size.tokens} tokens${asked}.${tools}`
  if (size.tokens >= ENOUGH_TOKENS) return { status: 'ok', message: found }
  return { status: 'warning', message: `${found} That is too few for most tasks. To get more, ${size.howToEnlarge}.` }
}

/** A model that cannot be chosen or reached has no finding here, since the check of its endpoint says why. */
export async function checkLocalModels(limits: CheckLimits, context: Context): Promise<Finding[]> {
  const { model, fallbackModels, agents } = context.settings
  const names = [model, ...fallbackModels, ...Object.values(agents).map((agent) => agent.model)]
  const findings = [...new Set(names.filter((name) => name !== undefined))].map((name) =>
    withTimeout(limits, 'Check that its server is up', async (signal): Promise<Finding[]> => {
      const choice = chooseModel(context, { stored: name })
      const server = await findLocalServer(choice, signal)
      return server ? [{ check: `context of ${name}`, ...judge(server, choice) }] : []
    }).catch(() => []),
  )
  return (await Promise.all(findings)).flat()
}
