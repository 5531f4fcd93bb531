// Keeps a question from waiting for ever on a parent that has ended its turn without answering.

import { noticeIdFor } from '../contract/ids.ts'
import type { Report } from '../contract/notice.ts'
import { nextMessage } from '../session/inbox.ts'
import type { Session } from '../session/state.ts'
import type { Agent } from '../store/agent.ts'
import { ellipsize, quote } from '../util/text.ts'
import type { Delivery } from './delivery.ts'

const QUOTED_CHARS = 2000

/** What this file uses of an activation. */
interface Member {
  agent: Agent
  children: ReadonlySet<Member>
  status: 'idle' | 'running'
  waitingFor: string | undefined
  wake(): void
}

interface Unanswered {
  asker: Member
  /** The question, or the report that passes it on. */
  notice: Report
}

/** The questions below an idle agent that it has been told of. */
function unansweredBelow({ agent, children }: Member): Unanswered[] {
  const told = [...children].flatMap((child): Unanswered[] => {
    const { question } = child.agent.session
    if (question && child.waitingFor === 'answer') return [{ asker: child, notice: question.notice }]
    return child.status === 'idle' ? unansweredBelow(child).map((each) => passedOn(child, each)) : []
  })
  return told.filter(({ notice }) => agent.session.known.has(notice.notice_id))
}

function passedOn({ agent }: Member, { asker, notice }: Unanswered): Unanswered {
  const asked = quote(ellipsize(notice.output, QUOTED_CHARS))
  const output = `I ended my turn without answering my agent ${notice.agent_id}, and we both wait. Send me a message with what it needs. It said:\n${asked}`
  const notice_id = noticeIdFor(`${agent.id} passes on ${notice.notice_id}`)
  return { asker, notice: { source: 'subagent-report', notice_id, agent_id: agent.id, output } }
}

/** An idle agent reports each to its own parent. If no message will come to it, the asker goes on without an answer. */
export async function passOnQuestions(idle: Member, delivery: Delivery): Promise<void> {
  const { agent } = idle
  const { descriptor, parked, known, outbox } = agent.session
  let isDue = false
  for (const each of idle.status === 'idle' ? unansweredBelow(idle) : []) {
    const { notice } = passedOn(idle, each)
    if (descriptor.mode === 'one-shot' || parked !== undefined) {
      each.asker.agent.append({ type: 'unanswered' })
      each.asker.wake()
    } else if (!known.has(notice.notice_id)) agent.append({ type: 'reported', notice, wakes: true })
    isDue ||= outbox.some((pending) => pending.notice.notice_id === notice.notice_id)
  }
  if (!isDue) return
  const { seq } = agent.session
  await agent.sync()
  await delivery.deliver(agent, seq)
}

/** For an answer that begins a turn: the program that asked may have lost its question in a crash. */
export function reminderOf(session: Session): string | undefined {
  const { question } = session
  if (!question?.answer || question.answer !== nextMessage(session)) return undefined
  return `The message below follows your question:\n${quote(ellipsize(question.notice.output, QUOTED_CHARS))}`
}
