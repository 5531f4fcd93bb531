// Notices a model that gets nowhere: it stops at a remark, writes its calls as text, or repeats calls to no effect.

import { createHash } from 'node:crypto'
import type { Entry, EventOf } from '../../runtime/contract/events.ts'
import type { Outcome, Tool } from '../../runtime/contract/provider.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { type CallPart, parseInput } from './calls.ts'
import { HOW_TO_CONTINUE } from './models/retry/failure.ts'
import { isOnlyCommentary } from './models/wire/commentary.ts'
import { hasWrittenCall } from './written-call.ts'

const MAX_WRITTEN_CALL_NUDGES = 2
const WARN_AT_ROUNDS = 5
const STOP_AT_ROUNDS = 10
/** In steps. */
const LONGEST_CYCLE = 4
/** A call that returns sooner has waited for nothing, whatever it asked for. */
const SHORTEST_WAIT_MS = 50

const WAITING_TOOL = /wait|sleep|poll|watch/i
/** Not a flag that turns waiting off. */
const WAITING_COMMAND = /(?<!no-)\b(sleep|wait|watch)\b(?![= ]false)/

/** Durations and times of day, in which two runs of the same tests differ. */
const TIMES = /(?<![\w.])\d+(?:\.\d+)? ?(?:[mµun]?s|sec(?:ond)?s?)\b|duration_ms:? [\d.]+|\d\d:\d\d[:.]\d+(?:\.\d+)?/g

const WRITTEN_CALL =
  'Your last message has a tool call written as text, so nothing was run. Make the call through the tool-calling interface, with no markup in your text. If you only meant to show it, answer again with it in a code block, and add a sentence after that.'

const ONLY_COMMENTARY = 'That was only a remark on your way. Go on with the task, or give your whole answer.'

interface OpenStep {
  parts: EventOf<'assistant'>['parts']
  calls: CallPart[]
  results: Map<string, EventOf<'tool-result'>>
  began: number
}

/** It is a fold of the turn's entries, those before a compaction included, so a resumed turn goes on counting. */
export class Ruts {
  #step?: OpenStep
  /** A hash of each recent step's calls and results. */
  #trail: { hash: string; tools: string[] }[] = []
  #isWarned = false
  /** Since its last real call. */
  #answerNudges = 0

  constructor(entries: readonly Entry[] = []) {
    for (const entry of entries.slice(entries.findLastIndex(({ type }) => type === 'input') + 1))
      this.add(entry, -Infinity)
  }

  /** A history has no times, so after a crash each wait in it counts as real. */
  add(entry: Entry, at = performance.now()): void {
    if (entry.type === 'assistant') {
      const calls = entry.parts.filter((part) => part.type === 'tool-call')
      this.#step = { parts: entry.parts, calls, results: new Map(), began: at }
      if (calls.length > 0) this.#answerNudges = 0
    } else if (entry.type === 'tool-result' && this.#step) {
      const { calls, results } = this.#step
      if (results.set(entry.id, entry).size === calls.length) this.#close(this.#step)
    } else if (entry.type === 'nudge') {
      if (this.#step?.calls.length === 0) this.#answerNudges += 1
      else this.#isWarned = true
      this.#step = undefined
    } else if (entry.type === 'compacted') {
      // The summary has taken the warning's place.
      this.#isWarned = false
    } else if (entry.type === 'input') {
      // A steer gives it a fresh start.
      this.#step = undefined
      this.#trail = []
      this.#isWarned = false
      this.#answerNudges = 0
    }
  }

  /** What to tell the model before it goes on, or why it must not. */
  check(model: string, tools: readonly Tool[]): EventOf<'nudge'> | Outcome | undefined {
    if (this.#step?.calls.length === 0) return this.#checkAnswer(this.#step, model, tools)
    const { rounds, length } = this.#cycle()
    if (rounds < WARN_AT_ROUNDS) return undefined
    const names = new Set(this.#trail.slice(-length).flatMap((step) => step.tools))
    const what = `the same ${length === 1 ? 'call' : 'calls'} (${ellipsize(oneLine([...names].join(', ')), 200)}) ${rounds} times in a row, with the same results`
    if (rounds >= STOP_AT_ROUNDS) {
      const fix = 'Its work so far is kept: send a message that tells it how to go on, or use another model'
      return { stopReason: 'limit', diagnostic: `${model} made ${what}, although it was warned. ${fix}.` }
    }
    if (this.#isWarned) return undefined
    const advice =
      'Use what you have, try something else, or answer with what stops you. If you are waiting for something, make a call that waits for it, with a timeout or a sleep. To repeat a command on purpose, loop within one call.'
    return { type: 'nudge', text: `You have made ${what}. ${advice} At ${STOP_AT_ROUNDS} times you will be stopped.` }
  }

  #checkAnswer({ parts }: OpenStep, model: string, tools: readonly Tool[]): ReturnType<Ruts['check']> {
    if (isOnlyCommentary(parts) && this.#answerNudges === 0) return { type: 'nudge', text: ONLY_COMMENTARY }
    if (!hasWrittenCall(parts, tools)) return undefined
    if (this.#answerNudges < MAX_WRITTEN_CALL_NUDGES) return { type: 'nudge', text: WRITTEN_CALL }
    const cause = `${model} keeps writing its tool calls as text, so they were not run`
    const fix = `Check that its server parses this model's calls (its chat template or tool-call parser), or use another model; then ${HOW_TO_CONTINUE}`
    return { stopReason: 'error', diagnostic: `${cause}. ${fix}.` }
  }

  #close({ calls, results, began }: OpenStep): void {
    const hash = createHash('sha256')
    for (const { id, name, input } of calls) {
      const { text = '', files = [] } = results.get(id) ?? {}
      const fields = Object.entries(parseInput(input).value ?? { input }).sort(([a], [b]) => a.localeCompare(b))
      const result = [text.replace(TIMES, ''), ...files.map(({ data }) => data)]
      for (const piece of [JSON.stringify([name, fields]), ...result]) hash.update(piece)
    }
    const step = { hash: hash.digest('base64'), tools: calls.map(({ name }) => name) }
    const hasWaited = performance.now() - began >= SHORTEST_WAIT_MS && calls.some(waits)
    this.#trail = hasWaited ? [] : [...this.#trail, step].slice(-LONGEST_CYCLE * STOP_AT_ROUNDS)
    if (this.#cycle().rounds < WARN_AT_ROUNDS) this.#isWarned = false
  }

  /** The run of steps that the trail's end repeats most often. */
  #cycle(): { rounds: number; length: number } {
    const trail = this.#trail
    let most = { rounds: 0, length: 0 }
    for (let length = 1; length <= LONGEST_CYCLE; length++) {
      const before = trail.findLastIndex(({ hash }, index) => hash !== (trail[index + length]?.hash ?? hash))
      const rounds = Math.floor((trail.length - 1 - before) / length)
      if (rounds > most.rounds) most = { rounds, length }
    }
    return most
  }
}

/** Whether it asks to wait: for agents, for a job, or in a command. To poll that way is no rut. */
function waits({ name, input }: CallPart): boolean {
  const { command, job } = parseInput(input).value ?? {}
  return WAITING_TOOL.test(name) || Boolean(job) || (typeof command === 'string' && WAITING_COMMAND.test(command))
}
