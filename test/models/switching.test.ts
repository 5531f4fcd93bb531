// A child goes on with another model, and the new one is sent a history that it accepts.

import { expect, test } from 'vitest'
import { EXAMPLE_MODEL } from '../../src/runtime/contract/example-model.ts'
import { signatureOf } from '../support/scripted-model.ts'
import { MODELS, startChild, tool } from './child.ts'

const LOOK = tool('look', async () => ({ text: 'seen' }))
const endpoints = () => ({ anthropic: {}, openai: {}, google: {}, deepseek: {}, compatible: {} })

test('one child passes through every API, and each gets all the calls but only its own reasoning', async () => {
  const thoughtOf = (model: string) => `thought-${model.replace(/\W/g, '')}`
  const script = ({ model, results }) => results[0] ?? { reasoning: thoughtOf(model), calls: [{ name: 'look' }] }
  const child = await startChild(script, { model: EXAMPLE_MODEL, endpoints, tools: [LOOK], start: { effort: 'low' } })
  await child.run('go')

  for (const [index, model] of [...MODELS.slice(1), EXAMPLE_MODEL].entries()) {
    await child.runtime.followup(child.id, 'more', { model })
    expect(await child.settled()).toMatchObject({ stop_reason: 'completed', model })

    const last = child.requests.at(-1)
    const sent = JSON.stringify(last.body)
    const isSent = (id: string) => [thoughtOf(id), signatureOf(thoughtOf(id))].some((each) => sent.includes(each))
    expect([...new Set(child.requests.map((each) => each.model))].filter(isSent)).toEqual([last.model])
    expect(last.messages.filter(({ role }) => role === 'tool')).toHaveLength(index + 2)
  }
})

const BY_ANOTHER = [
  { type: 'input', text: 'go' },
  { type: 'assistant', model: 'other/model', parts: [{ type: 'tool-call', id: 'a', name: 'look', input: '{}' }] },
  { type: 'tool-result', id: 'a', name: 'look', text: 'seen' },
]
const NO_SIGNATURE = 'Function call is missing a thought_signature in functionCall parts.'

test.for([
  ['google/prod', /"thoughtSignature":"skip_thought_signature_validator"/, NO_SIGNATURE],
  ['compatible/gemini', /"google":\{"thought_signature":"skip_thought_signature_validator"/, NO_SIGNATURE],
  [
    'compatible/kimi',
    /"reasoning_content":"[^"]/,
    'thinking is enabled but reasoning_content is missing in assistant tool call message at index 2',
  ],
  [
    'deepseek/deepseek-reasoner',
    /"reasoning_content":"[^"]/,
    'The `reasoning_content` in the thinking mode must be passed back to the API.',
  ],
] as const)("%s is given what it demands of another model's call", async ([model, demanded, error]) => {
  const script = ({ body }) => (demanded.test(JSON.stringify(body)) ? 'ok' : { status: 400, error })
  const child = await startChild(script, { model, crashed: BY_ANOTHER })
  expect(await child.run()).toEqual({ stopReason: 'completed' })
  expect(child.requests).toHaveLength(2)
})

test('a demand that cannot be met ends the turn in the words of the API', async () => {
  const child = await startChild(() => ({ status: 400, error: NO_SIGNATURE }), { crashed: BY_ANOTHER })
  expect((await child.run()).diagnostic).toContain('missing a thought_signature')
  expect(child.requests).toHaveLength(2)
})

test('Claude goes on without thinking if it wants the last call to begin with a thought', async () => {
  const error = 'messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.'
  const script = ({ body, results }) =>
    results.length === 0 ? { calls: [{ name: 'look' }] } : body.thinking ? { status: 400, error } : 'ok'
  const child = await startChild(script, {
    model: 'anthropic/claude-haiku-4-5',
    tools: [LOOK],
    start: { effort: 'low' },
  })
  await child.send('go')
  expect(await child.settled()).toMatchObject({
    stop_reason: 'completed',
    notes: [expect.stringMatching(/without the effort "low"/)],
  })
})
