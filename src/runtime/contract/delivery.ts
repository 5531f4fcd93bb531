/** How an agent gets a follow-up: in its running turn, as the answer to its question, or as a turn of its own. */
export interface Delivery {
  as: 'steer' | 'answer' | 'turn'
  /** How many queued messages run first. */
  ahead: number
  /** The turn in progress runs first too. */
  isBehindTurn?: boolean
  /** Why a steer runs as a turn of its own. */
  whyNotSteered?: string
}

/** Empty for a message that simply runs now. */
export function describeDelivery({ as, ahead, isBehindTurn, whyNotSteered }: Delivery): string {
  if (as === 'answer') return 'It answers the question, and the agent goes on.'
  if (as === 'steer') return 'The running turn reads it before its next step. If that turn ends first, it runs next.'
  if (whyNotSteered)
    return `${whyNotSteered}, so this runs next, once that turn has ended. Add interrupt to end it now.`
  if (ahead === 0 && !isBehindTurn) return ''
  const queued = `${ahead} queued ${ahead === 1 ? 'message runs' : 'messages run'} first`
  const first =
    ahead === 0 ? 'The turn in progress runs first' : `${queued}${isBehindTurn ? ', after the turn in progress' : ''}`
  return `${first}. A message with steer goes ahead.`
}
