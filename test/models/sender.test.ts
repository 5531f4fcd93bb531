import { expect, test } from 'vitest'
import { checkSender } from '../../src/providers/in-process/models/endpoint/sender.ts'
import { contextOf } from './child.ts'

const lab = { api: 'openai-chat', baseUrl: 'http://127.0.0.1:1/v1', apiKeyEnv: 'LAB_KEY' } as const
const headers = { 'x-team': '${TEAM}', 'x-site': '${SITE:-home}' }

test.for([
  ['anthropic/m', {}, {}, 'SUBAGENT_MODEL=anthropic/m, ANTHROPIC_API_KEY', 'ANTHROPIC_BASE_URL'],
  ['anthropic/m', {}, { ANTHROPIC_AUTH_TOKEN: 'dummy' }, 'SUBAGENT_MODEL=anthropic/m', 'ANTHROPIC_BASE_URL'],
  ['openai/m', { model: 'openai/other' }, { OPENAI_BASE_URL: lab.baseUrl }, 'OPENAI_API_KEY', undefined],
  ['compatible/m', {}, {}, 'SUBAGENT_MODEL=compatible/m, SUBAGENT_BASE_URL', 'SUBAGENT_API_KEY'],
  ['lab/m', { endpoints: { lab: { ...lab, headers } } }, {}, 'LAB_KEY, TEAM', undefined],
] as const)('one refusal names all that a sender lacks for %s, and that is enough', (row) => {
  const [model, settings, env, needed, optional] = row
  const check = () => checkSender(model, contextOf(settings, env))

  expect(check).toThrow(`with these set: ${needed}.`)
  expect(check).toThrow(optional ? `Add ${optional} if` : /^BAD_CONFIG(?!.*Add)/)

  const added = Object.fromEntries(needed.split(', ').map((variable) => [variable, lab.baseUrl]))
  const enabled = needed.includes('SUBAGENT_MODEL') ? { model } : {}
  expect(() => checkSender(model, contextOf({ ...settings, ...enabled }, { ...env, ...added }))).not.toThrow()
})

test("an endpoint that only the host's settings file defines is refused with the variable that names the file", () => {
  expect(() => checkSender('lab/m', contextOf({}, {}))).toThrow(/does not define the endpoint "lab".*SUBAGENT_CONFIG/)
})
