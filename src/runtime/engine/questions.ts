// Keeps a question from waiting for ever on a parent that has ended its turn without answering.

import { noticeIdFor } from '../contract/ids.ts'
import type { Report } from '../contract/notice.ts'
import { allowsTool } from '../contract/tool-filter.ts'
import { nextMessage } from '../session/inbox.ts'
import type { Session } from '../session/state.ts'
import type { Agent } from '../store/agent.ts'
import { ellipsize, listed, quote } from '../util/text.ts'

const QUOTED_CHARS = 2000

/** What this file uses of an activation. */
interface Member {
  agent: Agent
  children: ReadonlySet<Member>
  status: 'idle' | 'running'
  /** What its open turn has asked, and waits for. */
  ownQuestion: Report | undefined
  wake(): void
}

interface Question {
  asker: Member
  /** The question, or the report that passes it on. */
  notice: Report
}

/** What an agent waits to hear from its parent: its own question, or those that it has passed on. */
export function questionsOf(member: Member): Question[] {
  const { ownQuestion, agent } = member
  if (ownQuestion) return [{ asker: member, notice: ownQuestion }]
  if (member.status !== 'idle') return []
  const passed = unansweredBelow(member).map((each) => passedOn(member, each))
  return passed.filter(({ notice }) => agent.session.known.has(notice.notice_id))
}

/** The open questions of its children that it has been told of. */
function unansweredBelow({ agent, children }: Member): Question[] {
  return [...children].flatMap(questionsOf).filter(({ notice }) => agent.session.known.has(notice.notice_id))
}

/** A new one after each message to the agent, since that was meant to answer it. */
function passedOn({ agent }: Member, { asker, notice }: Question): Question {
  const asked = quote(ellipsize(notice.output, QUOTED_CHARS))
  const output = `I ended my turn without answering my agent ${notice.agent_id}, and we both wait. Send me a message with what it needs. It said:\n${asked}`
  const notice_id = noticeIdFor(`${agent.id} passes on ${notice.notice_id} after ${agent.session.task?.messageId}`)
  return { asker, notice: { source: 'subagent-report', notice_id, agent_id: agent.id, output, question: true } }
}

function canStillAnswer({ descriptor, parked }: Session): boolean {
  return descriptor.mode === 'continuable' && parked === undefined && allowsTool(descriptor.toolFilter, 'send_message')
}

/** An idle agent asks its own parent. If it will never be able to answer, the asker goes on without. */
export function passOnQuestions(idle: Member): void {
  const { agent } = idle
  for (const each of idle.status === 'idle' ? unansweredBelow(idle) : []) {
    const { notice } = passedOn(idle, each)
    if (!canStillAnswer(agent.session)) {
      each.asker.agent.append({ type: 'unanswered' })
      each.asker.wake()
    } else if (!agent.session.known.has(notice.notice_id)) agent.append({ type: 'reported', notice, wakes: true })
  }
}

/** For an answer that begins a turn. A program may have lost its question in a crash, and never saw one passed on. */
export function reminderOf(member: Member): string | undefined {
  const { question } = member.agent.session
  const message = nextMessage(member.agent.session)
  if (message?.answers === undefined) return undefined
  if (question?.answer === message)
    return `The message below follows your question:\n${quote(ellipsize(question.notice.output, QUOTED_CHARS))}`
  const askers = [...new Set(unansweredBelow(member).map(({ notice }) => notice.agent_id))]
  if (askers.length === 0) return undefined
  return `Your parent was asked what you left unanswered, and the message below is its reply. Answer with send_message: ${listed(askers)}.`
}
