// Runs children of the built server through broken requests, a rate limit and an outage, and audits what they did.

import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { stopRuntime } from '../../../src/daemon/control.ts'
import type { Settlement, SettingsInput } from '../../../src/index.ts'
import { type McpHost, SERVER, startServer } from '../../support/mcp-host.ts'
import { type Script, startScriptedModel } from '../../support/scripted-model.ts'
import { startGateway } from './gateway.ts'
import { userEnvironment } from '../../support/system.ts'

const APIS = ['anthropic', 'openai-responses', 'openai-chat', 'google', 'deepseek'] as const
const CALLS = 3
/** Several times what it takes, so that only a hang meets it. */
const STALL_MS = 1_200_000

const childIn = (text: string) => /child-\d+/.exec(text)?.[0] ?? 'nobody'
const answerOf = (child: string) => `All of the work of ${child} is done.`

/** Each call appends its step and the request that made it, so the file shows a call that ran twice or too soon. */
const script: Script = ({ api, task, results, headers: given }) => {
  const [child, headers] = [childIn(task), { 'x-api': api }]
  if (results.length >= CALLS) return { headers, text: answerOf(child) }
  const command = `echo ${results.length} ${String(given['x-request'])} >> ${child}.txt`
  return { headers, reasoning: 'One more.', text: 'Let me go on.', calls: [{ name: 'shell', input: { command } }] }
}

interface Options {
  children: number
  seed: string
  outageSeconds: number
  server?: string
}

/** The seed fixes which of a child's requests break, and how. A run with problems keeps its folder. */
export async function outageRun({ children, seed, outageSeconds, server = SERVER }: Options) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'sa-outage-')))
  const [workspace, dataDir, settingsFile] = [join(root, 'work'), join(root, 'data'), join(root, 'config.json')]
  mkdirSync(workspace)
  const model = await startScriptedModel(script)
  const gateway = await startGateway(model, seed, childIn)
  const settings: SettingsInput = {
    model: 'on-anthropic/scripted',
    sandbox: 'full-access',
    endpoints: Object.fromEntries(APIS.map((api) => [`on-${api}`, { api, baseUrl: `${gateway.url}/v1` }])),
    // So that a dead connection is given up in seconds.
    limits: { maxSilentSeconds: 30 },
  }
  writeFileSync(settingsFile, JSON.stringify(settings))
  const env = { ...userEnvironment(join(root, 'home')), SUBAGENT_DATA_DIR: dataDir }
  const host = await startServer({ entry: server, env: { ...env, SUBAGENT_CONFIG: settingsFile }, cwd: workspace })

  const names = new Map<string, string>()
  const settlements = new Map<string, Settlement>()
  const giveUp = performance.now() + outageSeconds * 1000 + STALL_MS
  const goesOn = () => settlements.size < children && performance.now() < giveUp
  let waitingInOutage = 0

  const call: McpHost['call'] = async (...request) => {
    const reply = await host.call(...request)
    if (reply.isError) throw new Error(reply.text)
    for (const notice of reply.notices ?? [])
      if (notice.source === 'subagent-settled') settlements.set(notice.agent_id, notice)
    return reply
  }

  async function delegate() {
    for (let count = 0; count < children; count++) {
      const [prompt, model] = [`child-${count}`, `on-${APIS[count % APIS.length]}/scripted`]
      names.set((await call('subagent', { prompt, model, run_in_background: true })).agent_id, prompt)
    }
    while (goesOn()) await call('wait_agent', { timeout_seconds: 5 })
  }

  async function goDown() {
    while (goesOn() && gateway.counts.whole < (children * (CALLS + 1)) / 3) await setTimeout(10)
    const over = gateway.goDown(outageSeconds * 1000)
    await setTimeout(outageSeconds * 900)
    let cursor: string | undefined
    do {
      const { agents, next_cursor } = await call('list_agents', { cursor })
      waitingInOutage += agents.filter((row) => 'waiting_for' in row).length
      cursor = next_cursor
    } while (cursor)
    await over
  }

  const outcomes = await Promise.allSettled([delegate(), goDown()])
  await host.close()
  await stopRuntime(dataDir)
  await Promise.all([gateway.stop(), model.close()])

  const problems = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [String(outcome.reason)] : []))
  const counts = { children, completed: 0, toolCalls: 0, runTwice: 0, waitingInOutage }
  for (const [id, child] of names) {
    const { stop_reason = 'never settled', output, diagnostic = '' } = settlements.get(id) ?? {}
    if (stop_reason === 'completed') counts.completed++
    if (stop_reason !== 'completed') problems.push(`${child} (${id}): ${stop_reason}. ${diagnostic}`)
    else if (output !== answerOf(child)) problems.push(`${child} (${id}) answered ${JSON.stringify(output)}`)

    const file = join(workspace, `${child}.txt`)
    const lines = existsSync(file) ? readFileSync(file, 'utf8').trimEnd().split('\n') : []
    const ran = lines.map((line) => line.split(' ') as [step: string, request: string])
    const steps = new Set(ran.map(([step]) => step))
    counts.toolCalls += ran.length
    counts.runTwice += ran.length - steps.size
    if (ran.length !== CALLS || steps.size !== CALLS) problems.push(`${child} (${id}) ran: ${lines.join(', ')}`)
    for (const [, request] of ran)
      if (gateway.brokenRequests.has(request)) problems.push(`${child} (${id}) ran the call of the broken ${request}`)
  }
  for (const { task, messages, results } of model.requests)
    if (messages.length !== 1 + 2 * results.length) problems.push(`${childIn(task)} was sent part of a broken response`)

  if (problems.length > 0) problems.push(`The run with seed "${seed}" is kept in ${root}`)
  else rmSync(root, { recursive: true })
  return { problems, counts: { ...counts, ...gateway.counts, faults: gateway.faults } }
}
