// The form in which a person answers a request for access.
import { describeAccess, quoteWords } from '../runtime/contract/access-text.ts'
import type { OpenRequest } from '../runtime/contract/api.ts'
import type { Form, FormAnswer } from './form.ts'

const [ALLOW, DENY] = ['Allow', 'Deny']
const REASON_CHARS = 500
const LABEL_CHARS = 40

/** Claude Code shows four lines of a message, and cuts each at the edge of the terminal. This fits one of 80 columns. */
const CLAUDE_CODE = { lines: 4, columns: 74 }
/** Under `approval_policy = "never"` Codex declines every form unseen. Only its speed tells that from a person's answer. */
const CODEX_POLICY_MS = 500
/** What a host that renders Markdown would drop, restyle, link or load. */
const MARKUP = /[\\`*_~<[&$@]|:\/\/|www\./i

/**
 * Codex can accept a form unseen, and in Claude Code a stray Enter accepts one that has no field. Other hosts get none,
 * since some show only two buttons and make up the content. A proxy may add to a host's name.
 */
function needsChoice(host: string | undefined): boolean {
  return host === undefined || /codex|claude-code/.test(host)
}

/** In a code span if it needs one, so that it reads the same as plain text and as Markdown. */
function literal(text: string): string {
  if (!MARKUP.test(text)) return text
  let fence = '`'
  while (text.includes(fence)) fence += '`'
  return fence === '`' ? `\`${text}\`` : `${fence} ${text} ${fence}`
}

function breakLines(text: string, columns: number): string[] {
  const lines: string[] = []
  let [line, width] = ['', 0]
  for (const character of text) {
    // Any character past the alphabets may take two columns.
    const needs = character < '\u1100' ? 1 : 2
    if (width + needs > columns) {
      lines.push(line)
      ;[line, width] = ['', 0]
    }
    line += character
    width += needs
  }
  return [...lines, line]
}

/** Undefined if the path would not be seen whole. */
function forClaudeCode(heading: string, target: string, reason: string): string[] | undefined {
  const { lines, columns } = CLAUDE_CODE
  const path = breakLines(target, columns)
  const room = lines - 1 - path.length
  if (room < 1) return undefined
  if (room === 1 || reason.length <= columns) return [heading, ...path, reason]
  // The last line has all the rest, for a wider terminal.
  const space = reason.lastIndexOf(' ', columns)
  return [heading, ...path, reason.slice(0, space), `>${reason.slice(space)}`]
}

/** Undefined if this host cannot show the request faithfully. The child's words come after ours and the path. */
export function formFor(request: OpenRequest, host: string | undefined): Form | undefined {
  const { action, target } = describeAccess(request)
  const heading = `Subagent ${request.agent_id} asks to ${action}`
  const [reason, label] = [quoteWords(request.reason, REASON_CHARS), quoteWords(request.label, LABEL_CHARS)]
  const lines =
    host === 'claude-code'
      ? forClaudeCode(heading, target, `Its reason: ${reason}`)
      : [heading, literal(target), `Its reason: ${literal(reason)}`]
  if (!lines) return undefined
  const detail = `For this agent alone: ${literal(label)}`
  if (!needsChoice(host)) return { message: [...lines, detail].join('\n') }
  // The first may be preselected, and a stray Enter must not grant.
  return { message: lines.join('\n'), choice: { question: 'Allow it?', detail, options: [DENY, ALLOW] } }
}

/** Whether the request is granted. Undefined if nobody has said. */
export function verdictIn(answer: FormAnswer, host: string | undefined, tookMs: number): boolean | undefined {
  if (answer === 'unanswered') return undefined
  if (answer === 'declined') return host?.includes('codex') && tookMs < CODEX_POLICY_MS ? undefined : false
  const { chosen = needsChoice(host) ? undefined : ALLOW } = answer
  return chosen === ALLOW || chosen === DENY ? chosen === ALLOW : undefined
}
