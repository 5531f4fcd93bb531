// Nested agents that message each other, report and edit files.

import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import type { McpHost } from '../../support/mcp-host.ts'
import type { FullReply, Script } from '../../support/scripted-model.ts'
import { audit, type Ledger } from './messaging-audit.ts'
import { draw } from './draw.ts'
import { type Site, STALL_MS, type Workload } from './harness.ts'

function emptyLedger(): Ledger {
  return {
    messages: new Map(),
    reports: new Set(),
    edits: new Set(),
    heard: [],
    unknown: new Set(),
    problems: new Set(),
  }
}

function accept({ messages }: Ledger, id: string, text: string) {
  const known = messages.get(id) ?? []
  if (!known.includes(text)) messages.set(id, [...known, text])
}

const ACTIONS = ['report', 'edit', 'report', 'edit', 'start', 'delegate', 'send', 'send', 'wait'] as const
const childIn = (text: string) =>
  /(sa_\w+) (?:is running|is waiting on its own children) \(message|send_message continues (sa_\w+)/
    .exec(text)
    ?.slice(1)
    .find(Boolean)

/** A model that answers "do TAG" with a few tool calls, each under a tag of its own that names its effect. */
function crashScript(seed: string, workspace: string, ledger: Ledger): Script {
  return async ({ task, input, results, messages }) => {
    const told = messages.flatMap(({ role, text }) => (role === 'user' ? (/^do \S+$/m.exec(text) ?? []) : []))
    if (new Set(told).size < told.length) ledger.problems.add(`A model was given a message twice: ${told.join(', ')}`)
    const tag = /^do (\S+)$/m.exec(input)?.[1]
    if (!tag) return 'noted'
    const depth = task.split('-').length
    const actionOf = (step: number) => ACTIONS[draw(seed, `${tag} ${step}`, depth < 3 ? ACTIONS.length : 4)]

    let child: string | undefined
    for (const [step, result] of results.entries()) {
      const [name, action] = [`${tag}-${step}`, actionOf(step)]
      if (result.startsWith('Outcome unknown')) ledger.unknown.add(name)
      else if (/^[A-Z_]+: /.test(result)) ledger.problems.add(`${name} was refused: ${result}`)
      else if (action === 'report') ledger.reports.add(name)
      else if (action === 'edit') ledger.edits.add(name)
      else if (action !== 'wait') {
        child = childIn(result)
        if (child) accept(ledger, child, `do ${name}`)
        else ledger.problems.add(`${name} got no receipt: ${result}`)
      }
    }

    const name = `${tag}-${results.length}`
    await setTimeout(draw(seed, `${name} pause`, 4))
    if (results.length > draw(seed, `${tag} steps`, 4)) return `done ${tag}`
    const call = (tool: string, given: object): FullReply => ({ calls: [{ name: tool, input: given }] })
    const action = actionOf(results.length)
    if (action === 'report') return call('report', { output: name })
    if (action === 'wait') return call('wait_agent', {})
    if (action === 'send' && child) return call('send_message', { agent_id: child, message: `do ${name}` })
    if (action !== 'edit') return call('subagent', { prompt: `do ${name}`, run_in_background: action !== 'delegate' })
    // Each run of this call adds one mark, so the file counts them.
    if (!existsSync(join(workspace, name))) writeFileSync(join(workspace, name), '.')
    return call('edit_file', { path: name, old_text: '.', new_text: 'x.' })
  }
}

/** The host's calls, with all that they acknowledge written down. */
function recordedCalls(host: McpHost, ledger: Ledger) {
  return async (tool: string, args: { prompt?: string; message?: string; [more: string]: unknown } = {}) => {
    const reply = await host.call(tool, args, { timeout: 600_000 })
    if (!reply.structured) throw new Error(`${tool} was refused: ${reply.text}`)
    const text = args.prompt ?? args.message
    if (text !== undefined) accept(ledger, reply.agent_id, text)
    for (const notice of reply.notices) ledger.heard.push({ notice, isResult: false })
    if (reply.result) ledger.heard.push({ notice: reply.result, isResult: true })
    return reply
  }
}

/** One thread of a host's work: it starts children and follows them up, warm and cold, until told to stop. */
async function runLane(seed: string, lane: string, call: ReturnType<typeof recordedCalls>, goOn: () => boolean) {
  const children: string[] = []
  for (let count = 0; goOn(); count++) {
    const tag = `${lane}${count}`
    const agent_id = children.at(-1 - draw(seed, `${tag} child`, 2))
    const wait = draw(seed, `${tag} wait`, 2) === 0
    if (agent_id && draw(seed, `${tag} kind`, 3) > 0)
      await call('send_message', { agent_id, message: `do ${tag}`, wait })
    else children.push((await call('subagent', { prompt: `do ${tag}`, run_in_background: !wait })).agent_id)
    // Holds the lane back, so that work does not pile up without end.
    if (count % 4 === 3) while (goOn() && (await call('wait_agent', { timeout_seconds: 1 })).running.length > 4);
  }
}

async function drain(call: ReturnType<typeof recordedCalls>) {
  const giveUp = performance.now() + STALL_MS
  for (;;) {
    const { running, notices } = await call('wait_agent', { timeout_seconds: 5 })
    if (running.length + notices.length === 0) return
    if (performance.now() > giveUp) throw new Error(`Never settled: ${running.join(', ')}`)
  }
}

export function messaging({ seed, workspace, dataDir }: Site): Workload<ReturnType<typeof audit>['counts']> {
  const ledger = emptyLedger()
  return {
    script: crashScript(seed, workspace, ledger),
    settings: { limits: { resultChars: 1_000_000, maxAgentsPerTree: 1000 } },
    lanes: (host, goOn) => ['a', 'b', 'c'].map((lane) => runLane(seed, lane, recordedCalls(host, ledger), goOn)),
    async killPoint(count, { model, until }) {
      await until('work', () => model.requests.length > draw(seed, `${count} requests`, 100))
      await setTimeout(draw(seed, `${count} delay`, 20))
      return { wholeGroup: false }
    },
    finish: (host) => drain(recordedCalls(host, ledger)),
    audit: () => audit(dataDir, workspace, ledger),
  }
}
