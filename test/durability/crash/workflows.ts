// Workflows whose later calls depend on the order of their results, each resumed once with one prompt edited.

import { setTimeout } from 'node:timers/promises'
import type { Logged } from '../../../src/runtime/contract/events.ts'
import type { Script } from '../../support/scripted-model.ts'
import { draw } from './draw.ts'
import type { Workload } from './harness.ts'
import type { Host } from './host.ts'
import { comparer, logsIn, only, openLogs } from './logs.ts'
import { type Site, STALL_MS } from './site.ts'

const ITEMS = [0, 1, 2, 3, 4, 5]

/** A replay in another order would give other ranks, and so ask for other follow-ups and another summary. */
const SOURCE = `
phase('map')
const order = []
await pipeline(
  ${JSON.stringify(ITEMS)},
  (item) => subagent(args.tag + ' item ' + item),
  (child, item) => send_message(child, args.tag + ' item ' + item + ' came in place ' + order.push(item)),
  (child) => log(child.output),
)
phase('reduce')
const twins = await parallel([1, 2].map(() => () => agent(args.tag + ' twin')))
return { order, twins, summary: await agent(args.tag + ' ' + args.last + ' ' + order.join()) }`

export function workflows(site: Site): Workload {
  const { seed } = site
  const counts = { workflows: 0, runs: 0, steps: 0, reused: 0, killsInRun: 0 }
  /** For each workflow that the host knows of, how many of its runs were acknowledged. */
  const acknowledged = new Map<string, number>()

  const script: Script = async ({ input }) => {
    await setTimeout(draw(seed, input, 60))
    return `re: ${input}`
  }

  async function run(host: Host, input: object) {
    const { agent_id: id } = (await host.attempt('workflow', { ...input, run_in_background: true })) ?? {}
    if (id === undefined) return undefined
    acknowledged.set(id, (acknowledged.get(id) ?? 0) + 1)
    const giveUp = performance.now() + STALL_MS
    while ((await host.call('wait_agent', { agent_ids: [id] })).running.length > 0)
      if (performance.now() > giveUp) throw new Error(`The workflow ${id} never settled`)
    return id
  }

  async function work(host: Host, goOn: () => boolean, lane: number) {
    for (let round = 0; goOn(); round++) {
      const tag = `l${lane}r${round}`
      const id = await run(host, { script: SOURCE, args: { tag, last: 'first' } })
      if (id !== undefined) await run(host, { resume_from: id, args: { tag, last: 'edited' } })
    }
  }

  function auditOne(id: string, events: Logged[], logs: Map<string, Logged[]>, same: ReturnType<typeof comparer>) {
    const runs = only(events, 'message').map(({ workflow }) => workflow?.args as { tag: string; last: string })
    const ends = only(events, 'settled').map(({ notice }) => notice)
    const [{ tag }] = runs
    const { order = [] } = (ends[0]?.structured ?? {}) as { order?: number[] }
    const followUps = order.map((item, place) => `${tag} item ${item} came in place ${place + 1}`)
    const summaries = runs.map(({ last }) => `${tag} ${last} ${order.join()}`)
    const asked = [...ITEMS.map((item) => `${tag} item ${item}`), ...followUps, `${tag} twin`, `${tag} twin`]
    const steps = [...logs.values()].filter((each) => only(each, 'header')[0].ancestors[0] === id)
    const messages = steps.flatMap((each) => only(each, 'message').map(({ text }) => text))
    const lines = only(events, 'script-line').flatMap(({ kind, text }) => (kind === 'log' ? [text] : []))

    same(`${id} has each acknowledged run`, runs.length >= (acknowledged.get(id) ?? 0), true)
    same(`What the steps of ${id} were asked`, messages.sort(), [...asked, ...summaries].sort())
    same(`The lines of ${id}`, lines.sort(), runs.flatMap(() => followUps.map((text) => `re: ${text}`)).sort())
    same(
      `The outcomes of ${id}`,
      ends.map(({ structured, workflow }) => [structured, workflow]),
      summaries.map((summary, index) => [
        { order, twins: [`re: ${tag} twin`, `re: ${tag} twin`], summary: `re: ${summary}` },
        index === 0 ? { ran: asked.length + 1, reused: 0, failed: 0 } : { ran: 1, reused: asked.length, failed: 0 },
      ]),
    )
    counts.workflows++
    counts.runs += runs.length
    counts.steps += steps.length
    counts.reused += only(events, 'call-reused').length
  }

  return {
    script,
    // Fewer than a script asks for at once, so that some calls are still queued at a fault.
    settings: { limits: { maxConcurrent: 3, maxExternal: 1 } },
    lanes: (host, goOn) => [0, 1].map((lane) => work(host, goOn, lane)),
    async faultPoint(count, { model, until }) {
      await until('a step to ask its model', () => model.requests.length > draw(seed, `${count} requests`, 12))
      await setTimeout(draw(seed, `${count} delay`, 80))
      return { wholeGroup: false }
    },
    killed() {
      const lasts = [...openLogs(site).values()].map((events) => only(events, 'call', 'turn-ended').at(-1)?.type)
      counts.killsInRun += Number(lasts.includes('call'))
    },
    audit() {
      const problems: string[] = []
      const logs = logsIn(site)
      for (const id of acknowledged.keys()) if (!logs.has(id)) problems.push(`The workflow ${id} is lost`)
      for (const [id, events] of logs)
        if (only(events, 'descriptor')[0].role === 'workflow') auditOne(id, events, logs, comparer(problems))
      return { problems, counts }
    },
  }
}
