import type { Descriptor } from '../../../../runtime/contract/events.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { chooseModel } from './choice.ts'

/** For `Driver.credentials`: the address and the headers, with the key, of each endpoint that the child may be sent to. */
export function credentialsOf({ model, isModelFixed }: Descriptor, context: Context): unknown {
  const reached = [model, ...(isModelFixed ? [] : context.settings.fallbackModels)].flatMap((stored) => {
    try {
      const { baseUrl, headers } = chooseModel(context, { stored }).endpoint
      return JSON.stringify([baseUrl, headers])
    } catch {
      // Nothing is billed where nothing can be sent.
      return []
    }
  })
  return [...new Set(reached)]
}
