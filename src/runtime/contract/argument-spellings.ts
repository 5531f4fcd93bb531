// What other agent programs call the arguments of our tools, and how they write the values.

import { coerce, isBlank } from '../util/coerce.ts'
import { isRecord } from '../util/is-record.ts'
import { normalizeWord, wordLike } from '../util/spelling.ts'
import { shellQuote } from '../util/text.ts'
import type { JsonObject } from './events.ts'
import { type Effort, effort } from './settings.ts'

/**
 * Gives our arguments for one of theirs, and `{}` if it asks for nothing but what happens anyway. Undefined means that
 * it is not understood, and a string says why the call must not go on without it. `other` reads the rest of the call.
 */
export type Translate = (value: unknown, other: (name: string) => unknown) => JsonObject | string | undefined

/** Each key lists their names. A string is our name for the same thing. */
type Spellings = Record<string, string | Translate>

const as = (type: string, value: unknown): unknown => coerce(value, { type }, {})

function numberIn(value: unknown): number | undefined {
  const number = as('number', value)
  return typeof number === 'number' ? number : undefined
}

function byWord(words: Record<string, JsonObject>, otherwise?: string): Translate {
  const meanings = new Map(Object.entries(words).map(([word, ours]) => [normalizeWord(word), ours]))
  return (value) => meanings.get(normalizeWord(String(value))) ?? otherwise
}

const each = (words: string, ours: JsonObject): Record<string, JsonObject> =>
  Object.fromEntries(words.split(' ').map((word) => [word, ours]))

const opposite = (name: string): Translate => byWord({ true: { [name]: false }, false: { [name]: true } })

/** Words for a person who watches. They ask nothing of the tool. */
const remark: Translate = () => ({})
const REMARKS = { 'description explanation justification reason instruction goal': remark }
const unlessOff = byWord({ false: {} })

function timeout(toSeconds: (amount: number) => number | undefined): Translate {
  return (value) => {
    const amount = numberIn(value)
    const seconds = amount === undefined ? value : toSeconds(amount)
    return seconds === undefined ? undefined : { timeout_seconds: seconds }
  }
}

/**
 * Some programs count milliseconds and some seconds. Where the size does not tell, the rounding may: 1800 is half an
 * hour, and 5000 five seconds. 3000 could be either, and the wrong one would kill a build or sit out a hang.
 */
function secondsIn(amount: number): number | undefined {
  if (amount < 1000) return amount
  if (amount >= 10_000) return amount / 1000
  const isMinutes = amount % 60 === 0
  if (isMinutes === (amount % 500 === 0)) return undefined
  return isMinutes ? amount : amount / 1000
}

const TIMEOUT = {
  timeout_ms: timeout((ms) => ms / 1000),
  timeout: timeout(secondsIn),
  'timeout_sec timeout_secs': 'timeout_seconds',
}

/** For a list whose items hold no comma, so that "Read, Grep" has one meaning. */
function commaList(name: string): Translate {
  return (value) => ({
    [name]: typeof value === 'string' && /^[^[]+,/.test(value) ? (value.match(/[^\s,]+/g) ?? []) : value,
  })
}

const EFFORTS: Record<Effort, string[]> = {
  low: ['low', 'minimal', 'none', 'off'],
  medium: ['medium'],
  high: ['high'],
  max: ['max', 'xhigh', 'extrahigh', 'maximum', 'ultra'],
}

/** The nearest of our efforts to another program's level. */
export function effortFor(level: string): Effort | undefined {
  return effort.options.find((ours) => EFFORTS[ours].includes(normalizeWord(level)))
}

export function isDefaultEffort(level: string): boolean {
  return ['inherit', 'default', 'auto'].includes(normalizeWord(level))
}

/** The lines from `first` to `last`, where -1 is the end of the file. */
function lines(first: unknown, last: unknown): JsonObject | undefined {
  const [from, to] = [numberIn(first), numberIn(last)]
  if (from === undefined || to === undefined) return undefined
  return to === -1 ? { offset: from } : { offset: from, limit: to - Math.max(from, 1) + 1 }
}

/** We show as many lines on both sides, so the most that is asked for on either covers them. */
const contextLines: Translate = (value, other) => {
  const amounts = ['-A', '-B', '-C', 'before', 'after', 'context'].map((name) => numberIn(other(name)) ?? 0)
  return { context: numberIn(value) === undefined ? value : Math.max(...amounts) }
}

/** Several endings, in a list or as "*.ts, *.js", are one pattern with braces. */
const globs: Translate = (value) => {
  const parts: unknown[] = typeof value === 'string' ? value.split(/[\s,]+/) : [value].flat()
  const areEndings = parts.length > 1 && parts.every((part) => typeof part === 'string' && /^\*\.[\w.]+$/.test(part))
  return { glob: areEndings ? `{${parts.join(',')}}` : parts.length === 1 ? parts[0] : value }
}

/** Each of several edits has the spellings of a single one. */
const edits: Translate = (value) => {
  const items = as('array', value)
  const renamed = (item: JsonObject): JsonObject => {
    const ours = (name: string): string => SYNONYMS.find((group) => wordLike(name, group))?.[0] ?? name
    const result = Object.fromEntries(Object.entries(item).map(([name, field]) => [ours(name), field]))
    return Object.keys(result).length === Object.keys(item).length ? result : item
  }
  return { edits: Array.isArray(items) ? items.map((item) => (isRecord(item) ? renamed(item) : item)) : value }
}

/** The question itself, or the flag that a report has when it is one. */
const question: Translate = (value) => {
  const isOne = as('boolean', value)
  if (typeof isOne === 'boolean') return { wait: isOne }
  return isBlank(value) ? {} : { output: value, wait: true }
}

const READ_ONLY = { sandbox: 'read-only' }
const FORK = { fork_from: 'parent' }
const AGENT_IDS = 'id subagent_id task_id target'
const FOLDER = 'dir dir_path directory folder'
const FILE = { 'file_path file filename absolute_path target_file': 'path' }
const CURSOR = {
  'cursor next_cursor': (value: unknown) => ({ cursor: Number.isInteger(value) ? String(value) : value }),
}
const MESSAGE = {
  'effort reasoning_effort model_reasoning_effort thinking_level': (value: unknown) => ({
    effort: isDefaultEffort(String(value)) ? null : (effortFor(String(value)) ?? value),
  }),
  'model model_name model_id': (value: unknown) => ({ model: value === 'inherit' ? null : value }),
  'attachments file_paths images image_paths': 'files',
}

const SPELLINGS: Record<string, Spellings> = {
  subagent: {
    ...MESSAGE,
    'message task': 'prompt',
    'name task_name label title': (value, other) => (other('description') ? undefined : { description: value }),
    'agent_type agent_name': 'agent',
    subagent_type: (value) => (value === 'fork' ? FORK : { agent: value }),
    'background is_background': 'run_in_background',
    wait: opposite('run_in_background'),
    mode: byWord({ background: { run_in_background: true }, sync: { run_in_background: false }, plan: READ_ONLY }),
    'system_prompt developer_instructions': 'persona',
    'tools allowed_tools allow_tools include_tools enabled_tools': commaList('tools'),
    'deny_tools denied_tools disallowed_tools exclude_tools excluded_tools disabled_tools': commaList('deny_tools'),
    'schema json_schema': 'output_schema',
    [`workdir working_dir working_directory ${FOLDER}`]: 'cwd',
    'sandbox sandbox_mode': (value) => ({ sandbox: value === 'danger-full-access' ? 'full-access' : value }),
    read_only: byWord({ true: READ_ONLY, false: {} }, 'is neither true nor false'),
    permission_mode: byWord({ plan: READ_ONLY, default: {} }),
    isolation: byWord(
      { worktree: { worktree: true }, none: { worktree: false }, false: {} },
      'can only be "worktree" or "none"',
    ),
    'base_branch base_ref': 'base',
    fork_context: byWord({ true: FORK, false: {} }),
    fork_turns: byWord({ all: FORK, none: {} }, 'can only be "all" or "none"'),
  },
  send_message: {
    ...MESSAGE,
    [`${AGENT_IDS} to recipient`]: 'agent_id',
    'prompt text content input answer reply': 'message',
    'delivery deliver_as mode': byWord({ steer: { steer: true }, follow_up: { steer: false } }),
    'run_in_background background': opposite('wait'),
    summary: remark,
  },
  interrupt_agent: { [AGENT_IDS]: 'agent_id', recursive: 'tree', reason: remark },
  list_agents: {
    ...CURSOR,
    'filter search': 'query',
    'order sort sort_order': byWord({
      ...each('newest newest_first latest desc descending', { order: 'newest' }),
      ...each('oldest oldest_first asc ascending', { order: 'oldest' }),
    }),
  },
  report: { 'message text content': 'output', question, 'block blocking wait_for_answer wait_for_reply': 'wait' },
  wait_agent: {
    ...TIMEOUT,
    [`agent_ids agent_id ids subagent_ids task_ids targets ${AGENT_IDS}`]: commaList('agent_ids'),
    'block wait': byWord({ true: {}, false: { timeout_seconds: 0 } }),
  },
  read_agent: { ...CURSOR, [AGENT_IDS]: 'agent_id', wait: unlessOff },
  workflow: {
    'code source': 'script',
    script_path: () => "is not possible. Pass the file's text as script",
    'workflow workflow_name': 'name',
    'resume_from_run_id resume run_id': 'resume_from',
    'label title': 'description',
    background: 'run_in_background',
  },
  land_agent: {
    [AGENT_IDS]: 'agent_id',
    'strategy method': 'how',
    squash: byWord({ true: { how: 'squash' }, false: {} }),
    discard: byWord({ true: { how: 'discard' }, false: {} }),
    commit_message: 'message',
    dry_run: byWord({ false: {} }, 'is not possible. read_agent with view "diff" shows what would land'),
  },
  read_file: {
    ...REMARKS,
    ...FILE,
    start_line: 'offset',
    end_line: (last, other) => lines(other('start_line') ?? other('offset') ?? 1, last),
    view_range: (value) => {
      const range = as('array', value)
      return Array.isArray(range) && range.length === 2 ? lines(range[0], range[1]) : undefined
    },
  },
  write_file: { ...REMARKS, ...FILE, 'contents file_text text': 'content', append: unlessOff },
  edit_file: {
    ...REMARKS,
    ...FILE,
    'old_string old_str': 'old_text',
    'new_string new_str': 'new_text',
    edits,
    allow_multiple: 'replace_all',
    expected_replacements: byWord({ 1: { replace_all: false } }),
  },
  glob: { ...REMARKS, 'glob glob_pattern query': 'pattern', [`${FOLDER} target_directory cwd`]: 'path' },
  grep: {
    ...REMARKS,
    ...FILE,
    'query regex': 'pattern',
    [FOLDER]: 'path',
    'glob include include_pattern file_pattern': globs,
    // In other programs, 0 means all.
    'limit head_limit max_results': (value) => ({ limit: numberIn(value) === 0 ? null : value }),
    '-i case_insensitive': 'ignore_case',
    case_sensitive: opposite('ignore_case'),
    '-A -B -C before after context': contextLines,
    context_lines: 'context',
    '-l names_only files_with_matches': 'files_only',
    output_mode: byWord({ content: { files_only: false }, files_with_matches: { files_only: true } }),
    '-n': remark,
    '-o multiline fixed_strings': unlessOff,
    is_regexp: byWord({ true: {} }),
  },
  shell: {
    ...REMARKS,
    ...TIMEOUT,
    'command cmd': (value) => {
      const isWords = Array.isArray(value) && value.every((word) => typeof word === 'string')
      // One item is a whole command line in a list, or else a program's name, which reads the same.
      return { command: !isWords ? value : value.length === 1 ? value[0] : value.map(shellQuote).join(' ') }
    },
    [`workdir working_dir working_directory ${FOLDER}`]: 'cwd',
    'run_in_background is_background': 'background',
    mode: byWord({ async: { background: true }, sync: { background: false } }),
    'job_id shell_id bash_id': 'job',
    'dangerously_disable_sandbox with_escalated_permissions tty login': unlessOff,
    sandbox_permissions: byWord({ use_default: {} }),
  },
  // The model reads the page itself, so what it wants to know of it is a remark.
  web_fetch: {
    ...REMARKS,
    'prompt query': remark,
    uri: 'url',
    start_index: 'offset',
    format: byWord({ markdown: {}, text: {} }),
  },
  skill: { 'skill skill_name command': 'name' },
  request_access: { [`path ${FOLDER}`]: 'write', 'host hostname url': 'domain', 'justification explanation': 'reason' },
}

/** The call must not go on if one of these is unclear: they bound a child, or say whose work is meant and its fate. */
export const VITAL = ['tools', 'deny_tools', 'sandbox', 'worktree', 'base', 'cwd', 'check', 'how', 'subagent_id']

/** Names that mean the same in any tool, such as one of an MCP server. */
export const SYNONYMS = [
  ['path', 'file_path'],
  ['old_text', 'old_string', 'old_str'],
  ['new_text', 'new_string', 'new_str'],
]

/** Gemini CLI adds this to every tool, acts on it itself, and passes it on all the same. */
export const CLIENT_ARGUMENT = 'wait_for_previous'

/** Keys under which a model may put all of its arguments. */
export const WRAPPERS = ['arguments', 'args', 'parameters', 'params', 'input']

/** Flags keep their case, since `-C` is not `-c`. */
export function argumentKey(name: string): string {
  return name.startsWith('-') ? name : normalizeWord(name)
}

const BY_TOOL = new Map(
  Object.entries(SPELLINGS).map(([tool, spellings]) => {
    const entries = Object.entries(spellings).flatMap(([names, ours]) => {
      const translate: Translate = typeof ours === 'string' ? (value) => ({ [ours]: value }) : ours
      return names.split(' ').map((name) => [argumentKey(name), translate] as const)
    })
    return [tool, new Map(entries)]
  }),
)

export function translatorOf(tool: string, argument: string): Translate | undefined {
  return BY_TOOL.get(tool)?.get(argumentKey(argument))
}
