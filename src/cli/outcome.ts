// Waits for agents and prints their results, for `run`, `send`, `land` and `wait`.

import type { Receipt, Service } from '../runtime/contract/api.ts'
import { describeDelivery } from '../runtime/contract/delivery.ts'
import type { Logged } from '../runtime/contract/events.ts'
import { describeSettlement, renderNotice } from '../runtime/contract/notice-text.ts'
import { isSettlement, type Notice, type Settlement } from '../runtime/contract/notice.ts'
import type { Now } from '../runtime/contract/now.ts'
import { styleOf } from '../runtime/contract/steps.ts'
import { activityLines, follow, withDescendants } from './activity.ts'
import { commandLine, type JsonOption } from './command.ts'
import { print, type Text, writeFooter, writeLine, writeText } from './output.ts'
import { type PersonOptions, withPerson } from './person.ts'
import { phaseTable } from './phase-table.ts'
import { TIMED_OUT } from './timeout.ts'

export interface WaitOptions {
  agentIds: string[]
  until: 'all' | 'any'
  deadline?: number
  signal?: AbortSignal
}

export interface WaitResult {
  /** Not truncated, in order, and without duplicates. */
  notices: Notice[]
  running: string[]
  timedOut: boolean
}

/** A report ends a model's wait. Here it goes to `onReport`, and the wait continues. */
export async function waitForSettlements(
  service: Service,
  { signal, ...request }: WaitOptions,
  onReport: (notice: Notice) => void = () => {},
): Promise<WaitResult> {
  const { agentIds, until } = request
  const seen = new Map<string, Notice>()
  for (;;) {
    const { timedOut } = await service.wait({ ...request, adopt: 'named' }, signal)
    const collected = await service.collect({ about: agentIds, again: true, whole: true })
    const notices = collected.notices.filter(({ notice_id }) => !seen.has(notice_id))
    for (const notice of notices) seen.set(notice.notice_id, notice)
    const reports = notices.filter((notice) => !isSettlement(notice))
    reports.forEach(onReport)
    await markRead(service, reports)
    const running = collected.running.map(({ agentId }) => agentId)
    const isOver = running.length === 0 || (until === 'any' && running.length < agentIds.length)
    if (isOver || timedOut) return { notices: [...seen.values()], running, timedOut: !isOver }
  }
}

export function markRead(service: Service, notices: readonly Notice[]): Promise<unknown> {
  return service.markRead({ noticeIds: notices.map(({ notice_id }) => notice_id) })
}

/** A question is shown as a plain report: a person is told how to answer it while it is open, and has no tools. */
export function renderForPerson(notice: Notice): string {
  return renderNotice(isSettlement(notice) ? notice : { ...notice, question: undefined })
}

/** Says when a follow-up will be read, unless it simply runs now. */
export function printDelivery({ agentId, messageId, delivery }: Receipt): void {
  const when = delivery ? describeDelivery(delivery) : ''
  if (when === '') return
  const undo = delivery?.as === 'turn' ? ` To take it back: ${commandLine(`withdraw ${agentId} ${messageId}`)}` : ''
  writeLine(process.stderr, [['dim', when + undo]])
}

export function printReceipt(options: JsonOption, { agentId, messageId, status, notes, delivery }: Receipt): void {
  for (const note of options.json ? [] : notes) writeLine(process.stderr, [['yellow', `Note: ${note}`]])
  const how = delivery && { delivery: delivery.as, ahead: delivery.ahead }
  print(options, { agent_id: agentId, message_id: messageId, status, ...how, notes }, agentId)
}

/** The answer alone goes to stdout, so that it can be piped. */
function printAnswer({ output, structured, ...rest }: Settlement): void {
  if (rest.workflow && typeof structured === 'string') writeText(structured)
  else writeText(structured === undefined ? output : JSON.stringify(structured, null, 2))
  const { headline, details } = describeSettlement({ ...rest, output: '' }, [])
  writeLine(process.stderr, [[styleOf(rest.stop_reason), headline]])
  for (const line of details) writeLine(process.stderr, line)
  if (rest.branch) writeLine(process.stderr, `"subagent-mcp land ${rest.agent_id}" merges that branch into yours.`)
}

interface Watching extends PersonOptions, Pick<WaitOptions, 'deadline' | 'signal'> {
  since: number
  /** The timeout on which the command stops the agent. */
  stoppedBy?: AbortSignal
}

/** Shows the activity of the child and its descendants on stderr, until it settles. `others` are the other notices. */
export async function watchUntilSettled(
  service: Service,
  agentId: string,
  options: Watching,
): Promise<{ result?: Settlement; others: Notice[]; notices: Notice[]; timedOut: boolean }> {
  const done = new AbortController()
  const show = (id: string, event: Logged): void =>
    activityLines(id, event).forEach((line) => writeLine(process.stderr, line))
  const showLive = (line: Text): void => writeLine(process.stderr, line)
  const showNow = (id: string, now: Now | undefined): void => {
    if (id === agentId)
      writeFooter(now?.workflow ? phaseTable(now.workflow, (process.stderr.rows || Infinity) / 2) : [])
  }
  const feed = {
    agents: () => withDescendants(service, agentId, { withoutSteps: true }),
    since: options.since,
    show,
    showLive,
    showNow,
  }
  const progress = options.json ? undefined : follow(service, feed, done.signal).catch(() => {})
  const { deadline, signal, json, stdin } = options
  const waiting = waitForSettlements(service, { agentIds: [agentId], until: 'all', deadline, signal })
  const { notices, timedOut } = await withPerson(
    service,
    { agentIds: [agentId], json, stdin, isSender: true },
    waiting,
  ).finally(async () => {
    done.abort()
    await progress
    writeFooter([])
  })
  // While it still runs, a settlement is that of an earlier message.
  const result = timedOut ? undefined : notices.filter(isSettlement).findLast(({ agent_id }) => agent_id === agentId)
  return { result, others: notices.filter((notice) => notice !== result), notices, timedOut }
}

export async function printOutcome(
  service: Service,
  receipt: Receipt,
  options: Watching,
): Promise<Settlement | undefined> {
  const { agentId, messageId, mode } = receipt
  const { result, others, notices, timedOut } = await watchUntilSettled(service, agentId, options)
  const wasStopped = options.stoppedBy?.aborted === true && result?.stop_reason === 'aborted'
  // Set before anything is printed, since a closed pipe ends the process.
  if (timedOut || wasStopped) process.exitCode ??= TIMED_OUT
  if (result?.stop_reason !== 'completed') process.exitCode ??= 1
  if (options.json) {
    const status = timedOut ? 'running' : mode === 'one-shot' ? 'done' : 'ready'
    const late = (timedOut || wasStopped) && { timed_out: true }
    print(options, { agent_id: agentId, message_id: messageId, status, result, ...late, notices: others }, '')
  } else {
    for (const notice of others) writeLine(process.stderr, renderForPerson(notice))
    if (result) printAnswer(result)
    if (wasStopped) writeLine(process.stderr, [['yellow', `--timeout passed, so ${agentId} was stopped.`]])
    if (timedOut)
      writeLine(process.stderr, [
        ['yellow', `--timeout passed, and it goes on. To wait again: ${commandLine(`wait ${agentId}`)}`],
      ])
  }
  await markRead(service, notices)
  return result
}
