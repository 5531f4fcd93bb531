// Agents that ask questions and request folders, under a host that steers and answers them and a person who decides.

import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { contextSource } from '../../../src/config/context.ts'
import { RuntimeClient } from '../../../src/daemon/client.ts'
import { messageOf } from '../../../src/runtime/contract/errors.ts'
import type { FullReply, Script } from '../../support/scripted-model.ts'
import { draw } from './draw.ts'
import type { Workload } from './harness.ts'
import type { Host, Outages } from './host.ts'
import { logsSoFar, only } from './logs.ts'
import { type Site, STALL_MS } from './site.ts'
import { audit, type Ledger } from './steering-audit.ts'

const STEPS = 8
const ACTIONS = ['ask', 'request', 'look', 'look'] as const

/** A model that takes its steps whatever it is sent meanwhile. After a request it writes there, granted or not. */
function script({ seed, root }: Site, ledger: Ledger): Script {
  return async ({ task, messages }) => {
    const said = messages.flatMap(({ text }) => text.match(/\bnote-\w+-\d+/g) ?? [])
    if (new Set(said).size < said.length) ledger.problems.add(`A model read a message twice: ${said.join(', ')}`)
    ledger.read.set(task, said)
    const results = messages.filter(({ role }) => role === 'tool')
    const step = Math.floor(results.length / 2)
    const name = `${task}-${step}`
    await setTimeout(draw(seed, `${task} ${results.length} pause`, 6))
    if (step >= STEPS) return 'done'
    const call = (tool: string, input: object): FullReply => ({ calls: [{ name: tool, input }] })
    const [action, isFirst] = [ACTIONS[draw(seed, name, ACTIONS.length)], results.length % 2 === 0]
    const folder = join(root, 'outside', name)
    if (action === 'ask' && isFirst) return call('report', { output: name, wait: true })
    if (action !== 'request') return call('glob', { pattern: `${name}-${results.length}` })
    if (isFirst) return call('request_access', { write: folder, reason: name })
    return call('write_file', { path: join(folder, 'made'), content: name })
  }
}

/** Steers, redirects and answers a child until it settles. */
async function follow({ seed }: Site, host: Host, ledger: Ledger, agent_id: string, task: string) {
  const sent: string[] = []
  ledger.sent.set(agent_id, { task, messages: sent })
  const send = async (options: object) => {
    const message = `note-${task}-${sent.length}`
    if (!(await host.attempt('send_message', { agent_id, message, ...options }))) ledger.inDoubt.add(message)
    sent.push(message)
  }
  const giveUp = performance.now() + STALL_MS
  for (let look = 0; ; look++) {
    if (performance.now() > giveUp) throw new Error(`${agent_id} never settled`)
    await host.call('wait_agent', { agent_ids: [agent_id], timeout_seconds: 0.02 })
    const [row] = (await host.call('list_agents', { query: agent_id })).agents
    if (!('status' in row) || (row.status === 'ready' && row.stop_reason === 'completed')) break
    const choice = draw(seed, `${task} ${look}`, 12)
    if (row.waiting_for === 'answer' || row.status === 'ready') await send({})
    else if (look < 12 && choice < 4) await send({ steer: true, interrupt: choice === 0 })
  }
  await host.call('wait_agent', { agent_ids: [agent_id] })
}

/** Has one child at a time. A start that got no answer may have made one all the same, which then needs its answers. */
async function hostLane(site: Site, lane: string, host: Host, ledger: Ledger, goOn: () => boolean) {
  const inDoubt = new Set<string>()
  for (let count = 0; goOn(); count++) {
    const task = `${lane}${count}`
    const reply = await host.attempt('subagent', { prompt: task, run_in_background: true })
    if (reply) await follow(site, host, ledger, reply.agent_id, task)
    else {
      inDoubt.add(task)
      await host.call('list_agents')
    }
    for (const [id, events] of inDoubt.size > 0 ? logsSoFar(site, (each) => !ledger.sent.has(each)) : []) {
      const [{ text }] = only(events, 'message')
      if (inDoubt.delete(text)) await follow(site, host, ledger, id, text)
    }
  }
}

/** Answers every request, as the commands `approve` and `deny` do. */
async function personLane({ seed, env, workspace }: Site, ledger: Ledger, goOn: () => boolean, outages: Outages) {
  // With the host's key, this connection could stand in for the host's server.
  const context = contextSource({ env: { ...env, SUBAGENT_API_KEY: undefined }, cwd: workspace })
  // Only the server starts runtimes, since the harness counts them.
  const client = new RuntimeClient({
    release: { version: '0.0.0', builtAt: 0 },
    context,
    launch: async () => undefined,
  })
  async function patiently<Result>(call: () => Promise<Result>): Promise<Result> {
    const began = performance.now()
    try {
      return await call()
    } catch (error) {
      if (await outages.excuse(messageOf(error), began)) return patiently(call)
      throw error
    }
  }
  try {
    while (goOn()) {
      for (const { request_id: requestId, reason } of (await patiently(() => client.service.approvals({}))).requests) {
        // Long enough for some kills to meet an open request.
        await setTimeout(draw(seed, `${reason} thought`, 150))
        const granted = draw(seed, `${reason} verdict`, 3) > 0
        const decision = { callId: randomUUID(), requestId, granted, by: 'command' } as const
        await patiently(() => client.service.decide(decision)).then(
          () => ledger.decided.set(requestId, granted),
          // A redirect may have ended the turn that asked.
          (error) => /is closed/.test(error.message) || ledger.problems.add(String(error)),
        )
      }
      await setTimeout(10)
    }
  } finally {
    client.close()
  }
}

export function steering(site: Site): Workload {
  const ledger: Ledger = {
    sent: new Map(),
    inDoubt: new Set(),
    read: new Map(),
    decided: new Map(),
    problems: new Set(),
  }
  return {
    script: script(site, ledger),
    settings: { approvals: 'ask' },
    lanes(host, goOn, outages) {
      let isHostDone = false
      const lanes = ['a', 'b', 'c'].map((lane) => hostLane(site, lane, host, ledger, goOn))
      void Promise.allSettled(lanes).then(() => (isHostDone = true))
      return [...lanes, personLane(site, ledger, () => !isHostDone, outages)]
    },
    async faultPoint(count, { model, until }) {
      await until('work', () => model.requests.length > draw(site.seed, `${count} requests`, 60))
      await setTimeout(draw(site.seed, `${count} delay`, 20))
      return { wholeGroup: false }
    },
    audit: () => audit(site, ledger),
  }
}
