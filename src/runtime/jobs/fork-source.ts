// Finds the conversation that a fork begins with: the host's, the calling agent's, or that of one of its children.

import { type Lookup, PARENT, UNANSWERED } from '../contract/conversation.ts'
import { asRefusal, Refusal } from '../contract/errors.ts'
import type { Entry, ForkSource } from '../contract/events.ts'
import type { Origin } from '../contract/origin.ts'
import type { Registry } from '../extensions/registry.ts'
import { finishedHistoryOf, historyOf } from '../session/history.ts'
import { turnIdOf } from '../session/state.ts'
import { ellipsize } from '../util/text.ts'
import { answered } from './plugin-deadline.ts'
import type { Source } from './requester.ts'
import { checkMayForkHost, INSTEAD } from './fork-vendor.ts'

function unknownHost(origin: Origin | undefined): Refusal {
  const client = origin?.client ? `The host ${JSON.stringify(ellipsize(origin.client, 80))}` : 'This host'
  const why = origin
    ? `${client} does not tell which conversation calls`
    : 'This call names no conversation: it comes from a command, a program or an older server'
  return new Refusal(
    'INVALID_ARGUMENT',
    `${why}, so there is no "${PARENT}" to fork. Claude Code, Codex, Gemini CLI and opencode can be forked. ${INSTEAD}`,
  )
}

export async function hostSource(registry: Registry, origin: Origin | undefined, lookup: Lookup): Promise<ForkSource> {
  checkMayForkHost(lookup.context)
  const host = origin && registry.hosts().find(({ reader }) => reader.knows(origin))
  if (!host) throw unknownHost(origin)
  try {
    const { vendor, program, ...conversation } = await host.reader.read({ ...lookup, origin })
    if (conversation.entries.length === 0)
      throw new Refusal('UNAVAILABLE', `${program} has stored nothing of this conversation.`)
    return { ...conversation, from: 'host', driver: host.driver.name, isCaller: true, heldBy: vendor ? [vendor] : [] }
  } catch (error) {
    const { code, detail } = asRefusal(error)
    throw new Refusal(code, `${detail} ${INSTEAD}`)
  }
}

/** Our loop would take an open call for one that a crash cut off. */
function withCallsClosed(entries: Entry[]): Entry[] {
  const [step, ...since] = entries.slice(entries.findLastIndex(({ type }) => type === 'assistant'))
  if (step?.type !== 'assistant' || since.some(({ type }) => type !== 'tool-result')) return entries
  const open = step.parts
    .filter((part) => part.type === 'tool-call')
    .filter(({ id }) => !since.some((entry) => entry.type === 'tool-result' && entry.id === id))
  return [...entries, ...open.map(({ id, name }): Entry => ({ type: 'tool-result', id, name, text: UNANSWERED }))]
}

interface AgentLookup extends Lookup {
  /** It forks itself, and with that its open turn. */
  isCaller: boolean
  origin?: Origin
}

export async function agentSource(
  registry: Registry,
  agent: Source,
  { isCaller, origin = {}, ...lookup }: AgentLookup,
): Promise<ForkSource> {
  const { descriptor, state, turn } = agent.session
  const { provider, model, effort, fork } = descriptor
  const driver = registry.driver(descriptor.driver, lookup.context)
  if (agent.session.run || (!driver.inProcess && !driver.forks)) {
    throw new Refusal(
      'UNSUPPORTED_CAPABILITY',
      `${agent.id} runs on "${provider}", which keeps its history to itself, so it cannot be forked. Leave out fork_from, and put what matters in the prompt.`,
    )
  }
  if (fork?.heldBy) checkMayForkHost(lookup.context)
  const logged = isCaller ? withCallsClosed(historyOf(agent.events())) : finishedHistoryOf(agent.events())
  const known = { from: agent.id, driver: driver.name, provider, model, effort, isCaller }
  const source = { ...known, heldBy: fork?.heldBy, entries: logged }
  if (driver.inProcess) return { ...source, state }
  if (logged.length === 0) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `fork_from names ${agent.id}, which has finished no turn yet. Wait for it with wait_agent, then fork it.`,
    )
  }
  const child = { ...lookup, descriptor, openTurn: turn && turnIdOf(turn), ...(isCaller && { origin }) }
  const reading = state && driver.forks?.read?.({ ...child, state })
  const { entries = logged, native, notes } = (reading && (await answered(registry, driver, reading))) ?? {}
  return { ...source, entries, native, notes }
}
