// What a host with no shell does to get a job done: it only calls the tools.

import { isSettlement, type LandingOutcome, type Settlement } from '../../src/runtime/contract/notice.ts'
import type { Reply } from '../support/mcp-host.ts'
import type { Job } from './job.ts'

export const reviewOf = (task: string) =>
  `Review the last commit, and run the tests. Change nothing. Its task was: ${task}`

/** Within the 60 s that the SDK's client allows a call. */
const WAIT_SECONDS = 45

/** `options` go to every `subagent` call. */
export async function runJob(call: (name: string, args: object) => Promise<Reply>, job: Job, options: object = {}) {
  const settlements = new Map<string, Settlement>()
  async function ask(name: string, args: object) {
    const reply = await call(name, args)
    if (!reply.structured) throw new Error(`${name} was refused: ${reply.text}`)
    for (const notice of reply.notices.filter(isSettlement)) settlements.set(notice.agent_id, notice)
    return reply
  }
  const start = async (description: string, prompt: string, more: object) =>
    (await ask('subagent', { description, prompt, ...more, ...options, run_in_background: true })).agent_id
  async function settled(...ids: string[]) {
    for (let left = ids; left.length > 0; )
      left = (await ask('wait_agent', { agent_ids: left, timeout_seconds: WAIT_SECONDS })).running
    return ids.map((id) => settlements.get(id) as Settlement)
  }
  async function land(agent_id: string, more: object = {}) {
    const { structured } = await ask('land_agent', { agent_id, ...more })
    if (!structured.running) return structured as LandingOutcome
    const [{ landing }] = await settled(agent_id)
    return { agent_id, ...landing } as LandingOutcome
  }

  const isolated = { worktree: true, check: job.check }
  const ids: string[] = []
  for (const name of ['first', 'second', 'third'] as const) ids.push(await start(name, job[name].task, isolated))
  const [first, second, third] = await settled(...ids)
  const [review] = await settled(await start('review', reviewOf(job.first.task), { base: first.agent_id }))
  const failed = [first, second, third, review].find(({ stop_reason }) => stop_reason !== 'completed')
  if (failed) throw new Error(`"${failed.label}" ended as "${failed.stop_reason}": ${failed.diagnostic}`)

  const landings = {
    first: await land(first.agent_id),
    third: await land(third.agent_id, { how: 'squash', message: job.third.task }),
    conflict: await land(second.agent_id),
  }
  // A real model may have written something that merges.
  const resolved = landings.conflict.landed ? landings.conflict : await land(second.agent_id, { resolve: true })
  return { settlements: { first, second, third, review }, landings: { ...landings, second: resolved } }
}
