// DeepSeek Harness with an "sdk" profile. Its prompt is a JSON list of things to do.
import { die, fake, never, notify, serve } from './fake-peer.js'

if (fake.noProfile && process.argv.includes('sdk')) die('Error: dsh: profile "sdk" does not exist; create it')

async function play(sessionId, steps) {
  const event = (type, data, id = sessionId) => notify('session.event', { sessionId: id, event: { type, data } })
  notify('session.status', { sessionId, status: 'running' })
  for (const step of steps) {
    if (step.say) event('assistant/message', { message: { content: [{ type: 'text', text: step.say }] } }, step.as)
    if (step.event) event(...step.event)
    if (step.end) event('turn/end', { reason: step.end }, step.as)
    if (step.die) die(step.die)
    if (step.hang) await never()
  }
  notify('session.status', { sessionId, status: 'idle' })
}

function resume({ sessionId }) {
  if (!sessionId) throw new Error('session/resume requires a non-empty sessionId')
  if (fake.forgets) throw new Error('no such session')
}

serve(
  {
    initialize: () => ({ serverInfo: { name: fake.name ?? 'deepseek-harness-sdk-runtime', version: '0.0.1' } }),
    'session/prompt': ({ sessionId, contentBlocks }) =>
      void play(sessionId, JSON.parse(contentBlocks.findLast(({ text }) => text).text)),
    ...(fake.resumes && { 'session/resume': resume }),
    shutdown: () => process.exit(),
  },
  (_params, method) => Promise.reject(new Error(`unknown DeepSeek Harness SDK runtime method: ${method}`)),
)
