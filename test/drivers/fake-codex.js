// Enough of `codex app-server` to go wrong in each way. FAULT names a way to start badly, a prompt a way to end badly.
import { appendFileSync, existsSync, readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'

const { FAULT, SEEN } = process.env
/** The folder that the user's configuration denies, if any. */
const DENIED = existsSync(`${SEEN}.denied`) && readFileSync(`${SEEN}.denied`, 'utf8')
const say = (message) => console.log(JSON.stringify(message))
const PLAIN_MODEL = { model: 'gpt-plain', isDefault: false, supportedReasoningEfforts: [], inputModalities: ['text'] }
const DENYING = { default_permissions: 'mine', permissions: { mine: { filesystem: { [DENIED]: 'deny' } } } }
let threads = 0
let onReply

function play(threadId, prompt, clientId) {
  const tell = (method, params) => say({ method, params: { threadId, turnId: 'turn', ...params } })
  const end = (turn) => tell('turn/completed', { turn: { id: 'turn', status: 'completed', ...turn } })
  tell('turn/started')
  tell('item/completed', { item: { type: 'userMessage', clientId } })
  tell('item/agentMessage/delta', { delta: 'so far' })
  if (prompt === 'silent') return
  if (prompt.startsWith('request ')) {
    const permissions = { fileSystem: { write: [prompt.slice('request '.length)] } }
    onReply = end
    return say({ id: 'ask', method: 'item/permissions/requestApproval', params: { threadId, cwd: '/', permissions } })
  }
  if (prompt === 'rerouted') tell('model/rerouted', { toModel: 'gpt-other' })
  if (prompt === 'die') return process.stderr.write('thread panicked\n', () => process.exit(101))
  if (prompt === 'dressed') return end({ error: { message: 'the model is down' } })
  if (prompt.startsWith('code '))
    return end({ status: 'failed', error: { message: 'no', codexErrorInfo: prompt.slice(5) } })
  if (prompt === 'unknown') return end({ status: 'evaporated' })
  if (prompt === 'unreadable') tell('thread/tokenUsage/updated', { tokenUsage: 'many' })
  console.log('a stray line')
  tell('hook/started', { turnId: null })
  const usage = { inputTokens: 7, cachedInputTokens: 0, outputTokens: 1 }
  if (prompt.startsWith('same usage')) tell('thread/tokenUsage/updated', { tokenUsage: { total: usage, last: usage } })
  if (prompt === 'same usage, then die') return process.stdout.write('', () => process.exit(101))
  if (prompt === 'in parts' || prompt === 'no answer') {
    tell('item/completed', { item: { type: 'agentMessage', id: 'aside', text: 'Let me look.', phase: 'commentary' } })
    tell('item/completed', { item: { type: 'webSearch', id: 'search', query: 'birds' } })
    if (prompt === 'no answer') return end()
    tell('item/completed', { item: { type: 'agentMessage', id: 'part', text: 'First.', phase: 'partial_answer' } })
  }
  tell('item/completed', { item: { type: 'agentMessage', id: 'answer', text: `${process.pid}` } })
  end()
}

/** The turn "silent" ends just as a steer comes. With FAULT "unread" it has taken that, and asked no model. */
function steer(id, { threadId, clientUserMessageId: clientId }) {
  const tell = (method, params) => say({ method, params: { threadId, turnId: 'turn', ...params } })
  if (FAULT === 'unread') tell('item/completed', { item: { type: 'userMessage', clientId } })
  tell('turn/completed', { turn: { id: 'turn', status: 'completed' } })
  say(FAULT === 'unread' ? { id, result: {} } : { id, error: { code: -32600, message: 'no active turn to steer' } })
}

function answer(method, params) {
  switch (method) {
    case 'account/read':
      return { account: null, requiresOpenaiAuth: FAULT === 'logged-out' }
    case 'config/read':
      return {
        config: { ...(DENIED && DENYING), cli_auth_credentials_store: FAULT === 'keyring' ? 'keyring' : 'file' },
      }
    case 'windowsSandbox/readiness':
      return { status: FAULT === 'not set up' ? 'notConfigured' : 'ready' }
    case 'model/list':
      return { data: [PLAIN_MODEL] }
    case 'thread/start':
    case 'thread/resume':
      return {
        thread: { id: params.threadId ?? `thread-${process.pid}-${++threads}` },
        model: params.model ?? 'gpt-usual',
        activePermissionProfile: FAULT === 'unsandboxed' ? null : { id: params.permissions },
      }
    case 'turn/start':
      return play(params.threadId, params.input[0]?.text ?? '', params.clientUserMessageId)
    case 'turn/interrupt':
      onReply = () => {}
      return say({ method: 'turn/completed', params: { ...params, turn: { id: 'turn', status: 'interrupted' } } })
    case 'thread/unsubscribe':
      return FAULT === 'clinging' ? {} : say({ method: 'thread/closed', params })
  }
}

if (process.argv.includes('--version')) console.log(`codex-cli ${FAULT === 'old' ? '0.99.0' : '0.177.3'}`)
else if (FAULT === 'garbage') console.log('Usage: codex\n'.repeat(500))
else {
  createInterface(process.stdin).on('line', async (line) => {
    const { id, method, params } = JSON.parse(line)
    if (id === 'ask') return onReply()
    appendFileSync(SEEN, `${JSON.stringify({ method, params, env: process.env, pid: process.pid })}\n`)
    if (FAULT === 'slow' && method === 'thread/start') while (!existsSync(`${SEEN}.released`)) await sleep(10)
    if (method === 'turn/steer') steer(id, params)
    else if (id !== undefined && FAULT !== 'mute') say({ id, result: answer(method, params) ?? {} })
  })
}
