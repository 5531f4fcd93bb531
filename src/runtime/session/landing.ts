import type { Logged } from '../contract/events.ts'
import { foldAccount } from './accounts.ts'
import { admitSender } from './listeners.ts'
import type { Session } from './state.ts'

export function foldLanding(session: Session, event: Extract<Logged, { type: `landing-${string}` }>): void {
  const { landing, worktree, tally } = session
  switch (event.type) {
    case 'landing-asked':
      admitSender(session, event.server)
      foldAccount(session, event)
      session.server = event.server ?? session.server
      session.known.add(event.id)
      session.landing = { asked: event, returns: [] }
      break
    case 'landing-returned':
      landing?.returns.push(event)
      session.feedback = event.feedback
      session.parked = undefined
      tally.check.rounds = 0
      break
    case 'landing-started':
      if (landing) landing.started = event
      break
    case 'landing-ended': {
      const { outcome } = event
      tally.landing = outcome
      session.landing = undefined
      if (!worktree || !landing?.started || !(outcome.landed || outcome.discarded)) break
      const base = outcome.commit ?? landing.started.from
      session.worktree = { ...worktree, base, checkout: landing.asked.checkout, source: undefined, isChosen: undefined }
      session.span = undefined
      session.landed = outcome
    }
  }
}
