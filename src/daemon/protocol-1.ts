import type { Replies, StartOptions } from '../runtime/contract/api.ts'
import { describeFailures, describeRun } from '../runtime/contract/notice-text.ts'
import { isSettlement, type Notice } from '../runtime/contract/notice.ts'
import { isWider, type Sandbox } from '../runtime/contract/settings.ts'
import { headlineOf, verdictOf } from '../runtime/contract/verdicts.ts'
import type { Shape, Vocabulary } from './vocabulary.ts'
import { type RuntimeFrame, withKnownCode } from './wire.ts'

// The protocol of release 0.1.0, whose servers and runtimes are still met. What is written here describes
// that release, so it must not follow the rest of the code.

/** Its servers ignore a refusal with any other code, and wait for ever. */
const CODES = [
  'INVALID_ARGUMENT',
  'NO_PROVIDER',
  'DUPLICATE_PROVIDER',
  'UNSUPPORTED_CAPABILITY',
  'UNKNOWN_AGENT',
  'UNAUTHORIZED',
  'NOT_RESUMABLE',
  'DEPTH_EXCEEDED',
  'LIMIT_EXCEEDED',
  'BAD_CONFIG',
  'UNAVAILABLE',
] as const

/** It has no `retry` field: exactly this text stands for it. */
const RETRY_DETAIL = 'The runtime is closing. Call again once it has restarted.'

export function toProtocol1(frame: RuntimeFrame): RuntimeFrame {
  if (frame.type !== 'refusal') return frame
  const { code, detail } = withKnownCode(frame, CODES)
  return { type: 'refusal', id: frame.id, code, detail: frame.retry ? RETRY_DETAIL : detail }
}

/** Its servers would neither show a check, a landing or a run nor cut one to fit. They do both for notes. */
function withVerdictsAsNotes(notice: Notice): Notice {
  if (!isSettlement(notice) || !(notice.check ?? notice.landing ?? notice.workflow)) return notice
  const { check, landing, workflow, notes = [], ...rest } = notice
  // The short ones come first, since a list is cut from its end.
  const told = [
    check && `Its check ${verdictOf(check)}.`,
    landing && `${headlineOf(landing)}.`,
    landing?.reason,
    ...(workflow ? [describeRun(workflow), ...describeFailures(workflow)] : []),
    ...notes,
    check && `The check is: ${check.command}`,
  ]
  return { ...rest, notes: told.filter((note) => note !== undefined) }
}

/** Its commands and its dashboard skip an event that they do not know, so those pass as they are. */
export function replyToProtocol1(method: string, reply: unknown): unknown {
  if (method === 'collect') {
    const collected = reply as Replies['collect']
    return { ...collected, notices: collected.notices.map(withVerdictsAsNotes) }
  }
  if (method !== 'events') return reply
  const read = reply as Replies['events']
  const events = read.events.map((event) =>
    'notice' in event ? { ...event, notice: withVerdictsAsNotes(event.notice) } : event,
  )
  return { ...read, events }
}

export function fromProtocol1(frame: RuntimeFrame): RuntimeFrame {
  return frame.type === 'refusal' ? { ...frame, retry: frame.detail === RETRY_DETAIL } : frame
}

/**
 * Its runtimes have no `defaultSandbox`, but a start that names its sandbox needs none, nor do that child's descendants.
 * Undefined for a start that could give more than the default to an agent which did not ask.
 */
export function withSandboxNamed(start: StartOptions, usual: Sandbox): StartOptions | undefined {
  if (start.sandbox !== undefined) return isWider(start.sandbox, usual) ? undefined : start
  return start.agent === undefined ? { ...start, sandbox: usual } : undefined
}

function fields(names: string, others: Vocabulary = {}): Shape {
  return { ...Object.fromEntries(names.split(' ').map((name) => [name, true])), ...others }
}

const mode = ['continuable', 'one-shot']
const sandbox = ['read-only', 'workspace-write', 'full-access']

const settings = fields('provider model allowedRoots allowedDomains plugins', {
  sandbox,
  reportDelivery: ['wakeup', 'quiet'],
  limits: fields(
    'maxDepth maxConcurrent maxExternal maxAgentsPerTree maxTokensPerTree maxStepsPerTurn maxTurnSeconds maxSilentSeconds resultChars waitSeconds',
  ),
  endpoints: {
    '*': fields('baseUrl apiKeyEnv contextTokens maxOutputTokens', {
      api: ['anthropic', 'openai-responses', 'openai-chat', 'google', 'deepseek'],
    }),
  },
  providers: {
    '*': fields('description command args env passEnv model', {
      driver: ['codex', 'claude-code', 'acp', 'dsh-sdk'],
      sandbox: ['provider-managed'],
    }),
  },
  mcpServers: {
    '*': fields('command args env cwd url headers disabled', { type: ['stdio', 'http', 'streamable-http', 'sse'] }),
  },
  agents: { '*': fields('description provider model persona tools denyTools maxDepth toolName', { sandbox, mode }) },
})

/** Its runtimes do not say what they know. */
export const VOCABULARY_1: Vocabulary = {
  configure: fields('server hostPid workspace dataDir env settingsFile depth notes', { settings }),
  start: fields(
    'callId prompt label agent provider model persona tools denyTools outputSchema cwd maxDepth worktree forkFrom',
    {
      mode,
      sandbox,
    },
  ),
  send: fields('callId agentId message interrupt'),
  interrupt: fields('agentId tree'),
  report: fields('callId output'),
  wait: fields('agentIds deadline adopt', { until: ['all', 'any'] }),
  collect: fields('about again except whole'),
  markRead: fields('noticeIds'),
  wake: fields('hostPid'),
  list: fields('parentId all query after limit', { scope: ['children', 'descendants'] }),
  definitions: {},
  read: fields('agentId offset limit', { view: ['answer', 'transcript', 'diff'] }),
  survey: {},
  events: fields('agentId offset'),
  remove: fields('agentId dryRun', { take: fields('running unmerged unread') }),
}
