import type { Descriptor } from '../../runtime/contract/events.ts'
import type { Errand, Turn } from '../../runtime/contract/provider.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'

/** The refusal of an errand that would get round a program's deny rules. `rule` says what they close, as a clause. */
export function whyRulesWouldBeLost({ kind, what }: Errand, rule: string, { provider }: Descriptor): string {
  const lossAndFix = {
    file: 'an attachment would not keep that. Name the file in your text instead.',
    check: 'a check would not keep that. Leave check out, and name its command in the prompt.',
    provider: `a child on "${what}" would not keep that. Pass provider "${provider}", or do the work yourself.`,
  }
  return `${rule}, and ${lossAndFix[kind]}`
}

export function recordDenied(turn: Turn, { kind, what }: Errand): void {
  turn.record({ type: 'denied', what: ellipsize(oneLine(`${kind} ${what}`), 300) })
}
