import type { Receipt, Service } from '../runtime/contract/api.ts'
import type { Logged } from '../runtime/contract/events.ts'
import { isSettlement, type Notice, renderNotice, type Settlement } from '../runtime/contract/notice.ts'
import { follow, linesOf, styleOf, treeOf } from './activity.ts'
import type { JsonOption } from './command.ts'
import { print, writeLine, writeText } from './output.ts'

export interface Waiting {
  agentIds: string[]
  until: 'all' | 'any'
  deadline?: number
  signal?: AbortSignal
}

export interface Waited {
  /** Whole, in order, and each once. */
  notices: Notice[]
  running: string[]
  timedOut: boolean
}

/** Unlike a model, a person sees reports as they come, so the wait goes on past them. */
export async function waitOut(
  service: Service,
  { signal, ...request }: Waiting,
  onReport: (notice: Notice) => void = () => {},
): Promise<Waited> {
  const { agentIds, until } = request
  const seen = new Map<string, Notice>()
  for (;;) {
    const { timedOut } = await service.wait({ ...request, adopt: 'named' }, signal)
    const mail = await service.collect({ about: agentIds, again: true, whole: true })
    const notices = mail.notices.filter(({ notice_id }) => !seen.has(notice_id))
    for (const notice of notices) seen.set(notice.notice_id, notice)
    const reports = notices.filter((notice) => !isSettlement(notice))
    reports.forEach(onReport)
    await markRead(service, reports)
    const running = mail.running.map(({ agentId }) => agentId)
    const isOver = running.length === 0 || (until === 'any' && running.length < agentIds.length)
    if (isOver || timedOut) return { notices: [...seen.values()], running, timedOut: !isOver }
  }
}

export function markRead(service: Service, notices: readonly Notice[]): Promise<unknown> {
  return service.markRead({ noticeIds: notices.map(({ notice_id }) => notice_id) })
}

export function printReceipt(options: JsonOption, { agentId, messageId, status, notes }: Receipt): void {
  for (const note of options.json ? [] : notes) writeLine(process.stderr, [['yellow', `Note: ${note}`]])
  print(options, { agent_id: agentId, message_id: messageId, status, notes }, agentId)
}

/** The answer alone goes to stdout, so that it can be piped. */
function printAnswer({ output, structured, ...rest }: Settlement): void {
  const answer = structured === undefined ? output : JSON.stringify(structured, null, 2)
  writeText(answer)
  const [first = '', ...details] = renderNotice({ ...rest, output: '' }).split('\n')
  writeLine(process.stderr, [[styleOf(rest.stop_reason), first.replace('[subagent-settled] ', '')]])
  for (const line of details) if (line !== '(no output)') writeLine(process.stderr, line)
}

/** Shows the child's tree at work on stderr, then its outcome. */
export async function printOutcome(
  service: Service,
  receipt: Receipt,
  options: JsonOption & { since: number; signal?: AbortSignal },
): Promise<void> {
  const { agentId, messageId, mode } = receipt
  const done = new AbortController()
  const show = (id: string, event: Logged): void =>
    linesOf(id, event).forEach((line) => writeLine(process.stderr, line))
  const feed = { agents: () => treeOf(service, agentId), since: options.since, show }
  const progress = options.json ? undefined : follow(service, feed, done.signal).catch(() => {})
  const { notices } = await waitOut(service, { agentIds: [agentId], until: 'all', signal: options.signal }).finally(
    () => {
      done.abort()
      return progress
    },
  )
  const result = notices.filter(isSettlement).findLast(({ agent_id }) => agent_id === agentId)
  const others = notices.filter((notice) => notice !== result)
  // Before anything is printed, since a closed pipe ends the process.
  if (result?.stop_reason !== 'completed') process.exitCode ??= 1
  if (options.json) {
    const status = mode === 'one-shot' ? 'done' : 'ready'
    print(options, { agent_id: agentId, message_id: messageId, status, result, notices: others }, '')
  } else {
    for (const notice of others) writeLine(process.stderr, renderNotice(notice))
    if (result) printAnswer(result)
  }
  await markRead(service, notices)
}
