// While a command waits, tells the person what its agents need from them, and on a terminal takes the answer.
import { createInterface } from 'node:readline'
import { setTimeout } from 'node:timers/promises'
import type { Service } from '../runtime/contract/api.ts'
import { asRefusal } from '../runtime/contract/errors.ts'
import { hideFooter } from './footer.ts'
import { type Need, needsOf } from './needs.ts'
import { writeLine } from './output.ts'

const POLL_MS = 250
/** Lines that were typed before a prompt arrive at once. They were meant for the shell, and must grant nothing. */
const TYPED_AHEAD_MS = 200
/** Long enough for someone who reads a script's output to answer from another terminal. */
const PATIENCE_MINUTES = 5

export interface PersonOptions {
  json?: boolean
  stdin?: boolean
  /** The command gave the agents this work. With no terminal it then lets no question hold them for ever. */
  isSender?: boolean
}

function prompt({ prompt: text }: Need): void {
  process.stderr.write(`${text}: `)
}

/** Reads the answer to one need, until the function that it returns is called. */
function askAtTerminal(need: Need): () => void {
  // The terminal's own line editing keeps Ctrl-C a signal.
  const lines = createInterface({ input: process.stdin, terminal: false })
  const closed = new AbortController()
  const showFooter = hideFooter()
  const take = async (line: string): Promise<void> => {
    try {
      if (line.trim() === '' || !(await need.answer(line.trim()))) return listen()
    } catch (error) {
      writeLine(process.stderr, [['red', asRefusal(error).message]])
      listen()
    }
  }
  function listen(): void {
    if (closed.signal.aborted) return
    prompt(need)
    lines.once('line', (line) => void take(line))
  }
  setTimeout(TYPED_AHEAD_MS, undefined, { signal: closed.signal }).then(listen, () => {})
  return () => {
    closed.abort()
    lines.close()
    showFooter()
  }
}

/** One that fails is tried again at the next look. */
async function answerByDefault(need: Need): Promise<void> {
  if (need.defaultAnswer === undefined || !(await need.answer(need.defaultAnswer).catch(() => false))) return
  writeLine(process.stderr, [
    ['yellow', `No answer came in ${PATIENCE_MINUTES} minutes, so it goes on by its own judgement.`],
  ])
}

async function attend(service: Service, agentIds: string[], options: PersonOptions, until: AbortSignal): Promise<void> {
  const canType = process.stdin.isTTY && process.stderr.isTTY && !options.json && options.stdin !== false
  const open = needsOf(service, agentIds)
  /** When each need was first shown. */
  const told = new Map<string, number>()
  let asking: { id: string; stop: () => void } | undefined
  for (let isLast = false; !isLast; ) {
    // Once more at the end, so that a wait which timed out has said why. A fault shows in the wait itself.
    isLast = until.aborted
    const needs = await open().catch((): Need[] => [])
    for (const need of needs.filter(({ id }) => !told.has(id))) {
      told.set(need.id, Date.now())
      writeLine(process.stderr, need.text)
    }
    const isOverdue = ({ id }: Need): boolean => Date.now() - (told.get(id) ?? Infinity) >= PATIENCE_MINUTES * 60_000
    if (options.isSender && !canType && !isLast) await Promise.all(needs.filter(isOverdue).map(answerByDefault))
    if (isLast || !needs.some(({ id }) => id === asking?.id)) {
      asking?.stop()
      const [next] = canType && !isLast ? needs.filter((need) => need.prompt !== undefined) : []
      asking = next && { id: next.id, stop: askAtTerminal(next) }
    }
    await setTimeout(POLL_MS, undefined, { signal: until }).catch(() => {})
  }
}

/** Does so for these agents and their descendants, as long as `waiting` lasts. */
export async function withPerson<Value>(
  service: Service,
  { agentIds, ...options }: PersonOptions & { agentIds: string[] },
  waiting: Promise<Value>,
): Promise<Value> {
  const done = new AbortController()
  const attending = attend(service, agentIds, options, done.signal)
  return waiting.finally(() => {
    done.abort()
    return attending
  })
}
