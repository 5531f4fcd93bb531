import { request } from 'node:http'
import { expect, test } from 'vitest'
import { createStage, outputs, reporting } from '../server/stage.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'
import { startUi } from './ui.ts'

/** `fetch` will not send a Host or a length that is untrue. */
function statusOf(url: string, headers: Record<string, string>, { method = 'POST', body = '{}' } = {}) {
  return new Promise<number | undefined>((resolve, reject) => {
    const sent = request(url, { method, headers, agent: false }, (response) => {
      resolve(response.statusCode)
      sent.destroy()
    })
    sent.on('error', reject).end(method === 'POST' ? body : undefined)
  })
}

test('serves only its own page and the bearer of its token, and ends on Ctrl-C', async () => {
  const world = await createWorld()
  await world.runtime()
  const ui = await startUi(world)
  expect(ui.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/#token=[\w-]{32}$/)
  expect(ui.workspace).toBe(world.workspace)

  const page = await fetch(ui.origin)
  expect(page.headers.get('content-security-policy')).toMatch(/default-src 'none'.*frame-ancestors 'none'/)
  expect(page.headers.get('content-security-policy')).not.toMatch(/unsafe|\*|http/)
  expect(page.headers.has('set-cookie')).toBe(false)
  const linked = [...(await page.text()).matchAll(/(?:src|href)="(.*?)"/g)].map(([, path]) => path)
  expect(linked).toEqual(['/icon.svg', '/style.css', '/main.js'])
  for (const path of linked) expect(await (await fetch(ui.origin + path)).text()).not.toContain(ui.token)

  const survey = `${ui.origin}/api/survey`
  const good = { authorization: `Bearer ${ui.token}` }
  expect({
    good: await statusOf(survey, good),
    noToken: await statusOf(survey, {}),
    wrongToken: await statusOf(survey, { authorization: `Bearer ${ui.token}x` }),
    wrongHost: await statusOf(survey, { ...good, host: 'other.example' }),
    otherPort: await statusOf(survey, { ...good, origin: 'http://127.0.0.1:1' }),
    opaqueOrigin: await statusOf(survey, { ...good, origin: 'null' }),
    get: await statusOf(survey, good, { method: 'GET' }),
    otherMethodOfTheService: await statusOf(`${ui.origin}/api/remove`, good),
    otherFile: await statusOf(`${ui.origin}/server.js`, good, { method: 'GET' }),
    notJson: await statusOf(survey, good, { body: '{' }),
    endless: await statusOf(survey, { ...good, 'transfer-encoding': 'chunked' }),
    huge: await statusOf(survey, { ...good, 'content-length': String(2 ** 30) }),
  }).toEqual({
    good: 200,
    noToken: 401,
    wrongToken: 401,
    wrongHost: 403,
    otherPort: 403,
    opaqueOrigin: 403,
    get: 404,
    otherMethodOfTheService: 404,
    otherFile: 404,
    notJson: 400,
    endless: 411,
    huge: 413,
  })

  const [taken, senseless] = await Promise.all([ui.port, '70000'].map((port) => world.cli(['ui', '--port', port])))
  expect(taken).toMatchObject({ code: 1, stderr: expect.stringMatching(/^UNAVAILABLE: Port \d+ .*another --port/) })
  expect(senseless).toMatchObject({ code: 1, stderr: expect.stringMatching(/^INVALID_ARGUMENT: --port/) })
  needs('POSIX signals')
  expect(await ui.stop()).toEqual([0, null])
})

test("leaves hosts their notices, a closed window's too, and leaves none of its own", async () => {
  const { world, host, unread, settled } = await createStage({
    script: ({ input, results }) => (input === 'again' && !results.length ? reporting('early') : `re: ${input}`),
  })
  const [ui, closed] = await Promise.all([startUi(world), world.server()])
  const [watched = ''] = await unread(['watched'])
  const [continued = ''] = await unread(['continued'], {}, closed)
  await closed.close()
  const noticesOf = async (agentId: string) =>
    (await ui.call('transcript', { agentId, offset: 0 })).items.flatMap((item) => ('notice' in item ? item.notice : []))

  await ui.call('shown', { agentId: watched, noticeIds: (await noticesOf(watched)).map((notice) => notice.notice_id) })
  const message = { agentId: continued, message: 'again', callId: 'once' }
  expect((await ui.call('send', message)).messageId).toBe((await ui.call('send', message)).messageId)
  await settled(continued, 2)
  expect((await noticesOf(continued)).map(({ output }) => output)).toEqual(['re: continued', 'early', 're: again'])
  // It reads the last of its own as it ends, and on Windows `kill` gives it no time to.
  needs('POSIX signals')
  await ui.stop()

  expect(outputs(await host.call('wait_agent')).sort()).toEqual(['re: continued', 're: watched'])
})

test('stops an agent, passes refusals on, and gives escape codes as text', async () => {
  const hostile = '\x1b[2J\u202e<b>'
  const world = await createWorld({
    script: ({ results }) =>
      results.length === 0
        ? { text: hostile, calls: [{ name: 'glob', input: '{"pattern":"\\u202e"}' }] }
        : { after: 'hang' },
  })
  const runtime = await world.runtime()
  const ui = await startUi(world)
  const { id: agentId, result } = await runtime.start({ prompt: hostile, label: '\u202e<b>' })
  await expect.poll(() => world.model.requests.length).toBe(2)

  expect((await ui.call('survey', {})).agents).toMatchObject([{ label: '\\u202e<b>', status: 'running' }])
  expect((await ui.call('transcript', { agentId, offset: 0 })).items).toMatchObject([
    { kind: 'message', text: '\\u001b[2J\\u202e<b>' },
    { kind: 'started' },
    { kind: 'words', text: '\\u001b[2J\\u202e<b>' },
    { kind: 'call', fields: [['pattern', '\\u202e']] },
    { kind: 'result' },
  ])
  expect((await ui.call('send', { agentId, message: 'more', callId: 'a' })).error?.code).toBe('NOT_RESUMABLE')
  expect((await ui.call('transcript', { agentId: '../x', offset: 0 })).error?.code).toBe('UNKNOWN_AGENT')
  expect(await ui.call('interrupt', { agentId })).toMatchObject({ wasLive: true })
  expect((await result).stop_reason).toBe('aborted')
})

test('shows a call that is nested too deeply to print, and the keys of a structured answer as text', async () => {
  const deep = `{"pattern":${'['.repeat(20_000)}${']'.repeat(20_000)}}`
  const calls = [
    { name: 'glob', input: deep },
    { name: 'structured_output', input: '{"a\\u202e":1}' },
  ]
  const world = await createWorld({ script: ({ results }) => (results.length === 0 ? { calls } : 'done') })
  const runtime = await world.runtime()
  const ui = await startUi(world)
  const { id: agentId, result } = await runtime.start({ prompt: 'go', outputSchema: { type: 'object' } })
  await result

  const { items } = await ui.call('transcript', { agentId, offset: 0 })

  expect(items.find(({ kind }) => kind === 'call')).toMatchObject({ fields: [['input', deep]] })
  expect(items.find(({ kind }) => kind === 'settlement')).toMatchObject({ notice: { structured: { 'a\\u202e': 1 } } })
})
