// Nested agents that message each other, report and edit files.

import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import type { FullReply, Script } from '../../support/scripted-model.ts'
import { audit, type Ledger } from './messaging-audit.ts'
import { draw } from './draw.ts'
import type { Workload } from './harness.ts'
import type { Host } from './host.ts'
import type { Site } from './site.ts'

function emptyLedger(): Ledger {
  return {
    messages: new Map(),
    reports: new Set(),
    edits: new Set(),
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

/** One thread of a host's work: it starts children and follows them up, warm and cold, until told to stop. */
async function runLane(seed: string, lane: string, host: Host, ledger: Ledger, goOn: () => boolean) {
  const children: string[] = []
  for (let count = 0; goOn(); count++) {
    const tag = `${lane}${count}`
    const agent_id = children.at(-1 - draw(seed, `${tag} child`, 2))
    const wait = draw(seed, `${tag} wait`, 2) === 0
    const isFollowUp = agent_id !== undefined && draw(seed, `${tag} kind`, 3) > 0
    const reply = isFollowUp
      ? await host.attempt('send_message', { agent_id, message: `do ${tag}`, wait })
      : await host.attempt('subagent', { prompt: `do ${tag}`, run_in_background: !wait })
    if (reply) accept(ledger, reply.agent_id, `do ${tag}`)
    if (reply && !isFollowUp) children.push(reply.agent_id)
    // Holds the lane back, so that work does not pile up without end.
    if (count % 4 === 3) while (goOn() && (await host.call('wait_agent', { timeout_seconds: 1 })).running.length > 4);
  }
}

export function messaging(site: Site): Workload {
  const { seed, workspace } = site
  const ledger = emptyLedger()
  return {
    script: crashScript(seed, workspace, ledger),
    settings: { limits: { resultChars: 1_000_000, maxAgentsPerTree: 1000 } },
    lanes: (host, goOn) => ['a', 'b', 'c'].map((lane) => runLane(seed, lane, host, ledger, goOn)),
    async faultPoint(count, { model, until }) {
      await until('work', () => model.requests.length > draw(seed, `${count} requests`, 100))
      await setTimeout(draw(seed, `${count} delay`, 20))
      return { wholeGroup: false }
    },
    audit: (host) => audit(site, ledger, host),
  }
}
