import { chooseFallback } from '../../providers/in-process/models/endpoint/choice.ts'
import { handshake } from '../../providers/in-process/models/endpoint/handshake.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type CheckLimits, type Finding, resultOfHandshake, runCheck } from './check.ts'

/** A wrong key or id would otherwise show only during an outage. */
export function checkFallbackModels(limits: CheckLimits, context: Context): Promise<Finding[]> {
  return Promise.all(
    [...new Set(context.settings.fallbackModels)].map((name) =>
      runCheck(limits, { check: `fallback ${name}`, timeoutFix: 'Check that its server is up' }, async (signal) =>
        resultOfHandshake(await handshake(chooseFallback(name, context), signal)),
      ),
    ),
  )
}
