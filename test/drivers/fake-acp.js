// An ACP agent whose prompt is a JSON list of things to do.
import { createServer } from 'node:http'
import { ask, die, fake, never, notify, serve } from './fake-peer.js'

const sessionId = 'session-1'
const update = (update) => notify('session/update', { sessionId, update })
const say = (text) => update({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } })
const OPTIONS = ['allow_always', 'allow_once', 'reject_once'].map((kind) => ({ kind, name: kind, optionId: kind }))

// opencode's HTTP API, where its arguments put it.
const messages = []
const port = process.argv.find((arg) => arg.startsWith('--port='))?.slice('--port='.length)
if (port) {
  const login = `Basic ${btoa(`opencode:${process.env.OPENCODE_SERVER_PASSWORD}`)}`
  const api = createServer(({ url, headers }, response) => {
    if (fake.apiFails || headers.authorization !== login) response.writeHead(401).end()
    else response.end(JSON.stringify(url.startsWith(`/session/${sessionId}/message`) ? messages : {}))
  })
  api.listen(Number(port), '127.0.0.1').unref()
}

let isEnding = false

function restore() {
  if (fake.forgets) throw new Error('no such session')
  say('replayed history')
  return fake.session
}

serve(
  {
    initialize: () => ({ protocolVersion: 1, agentCapabilities: { loadSession: true }, ...fake.offer }),
    'session/new': () => (fake.loggedOut ? Promise.reject(fake.loggedOut) : { sessionId, ...fake.session }),
    'session/load': restore,
    'session/resume': restore,
    async 'session/prompt'({ prompt }) {
      if (isEnding) die('ending')
      for (const step of JSON.parse(prompt.findLast(({ text }) => text).text.replace(/^\[You are a fork.*\n/, ''))) {
        if (step.say) say(step.say)
        if (step.sayVariable) say(process.env[step.sayVariable])
        if (step.keep)
          messages.push({
            info: {
              role: 'assistant',
              id: `m${messages.length}`,
              providerID: 'lab',
              modelID: 'm',
              time: { created: Date.now() },
              ...step.keep,
            },
          })
        if (step.fail) throw new Error(step.fail)
        if (step.update) update(step.update)
        if (step.print) console.log(step.print)
        if (step.die) die(step.die)
        if (step.hang) await never()
        if (step.untilSignal)
          await new Promise((resolve) => {
            // From here on it is on its way out, and fails any further prompt.
            process.on('SIGTERM', () => resolve((isEnding = true)))
            update(step.untilSignal)
          })
        if (step.reply) return step.reply
        if (step.ask) {
          const { outcome } = await ask('session/request_permission', {
            sessionId,
            toolCall: step.ask,
            options: OPTIONS,
          })
          if (!step.quiet) say(outcome.optionId)
        }
      }
      return { stopReason: 'end_turn' }
    },
  },
  () => {},
)
