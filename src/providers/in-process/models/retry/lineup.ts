// The models that one turn may run on: the child's own, then `fallbackModels`.

import { messageOf, Refusal } from '../../../../runtime/contract/errors.ts'
import type { Launch, Turn } from '../../../../runtime/contract/provider.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { howToWiden, whyNotSent } from '../../../../runtime/contract/vendor.ts'
import { chooseModel, vendorOf } from '../endpoint/choice.ts'
import { loadModel, type Model } from '../wire/apis.ts'
import { clock } from './clock.ts'
import { type EndpointMemory, memoryOf } from './endpoint-memory.ts'
import type { Failure } from './failure.ts'
import { Trouble } from './trouble.ts'

/** A change of model loses the prompt cache and the reasoning, so a shorter wait is the better choice. */
const GRACE_MS = 30_000

/** Thrown through whatever made a request, since the request was made for the model that has given way. */
export class ModelChanged extends Error {}

interface Candidate {
  name: string
  trouble: Trouble
  loaded?: { model: Model; memory: EndpointMemory }
  /** Why this turn has given it up. */
  diagnostic?: string
}
export type Current = Required<Pick<Candidate, 'trouble'>> & NonNullable<Candidate['loaded']>

export class Lineup {
  readonly context: Context
  current: Current
  readonly #own: Candidate
  readonly #candidates: Candidate[]
  readonly #noted = new Set<string>()
  #chosen: Candidate
  #lastAnswered: string

  constructor(
    private readonly launch: Pick<Launch, 'context' | 'descriptor'>,
    private readonly turn: Turn,
    model: Model,
  ) {
    const context = (this.context = launch.context)
    const loaded = { model, memory: memoryOf(context.dataDir, model) }
    const fallbacks = [...new Set(context.settings.fallbackModels)].filter((name) => name !== model.name)
    this.#own = this.#chosen = { name: model.name, trouble: new Trouble(context), loaded }
    this.#candidates = [this.#own, ...fallbacks.map((name) => ({ name, trouble: new Trouble(context) }))]
    this.current = { ...loaded, trouble: this.#own.trouble }
    this.#lastAnswered = model.name
  }

  /** Until when the current model is worth waiting in line for. */
  get deadline(): number {
    const { deadline, began = clock.now() } = this.current.trouble
    const hasOther = this.#left().some((each) => each !== this.#chosen && each.trouble.began === undefined)
    return hasOther ? Math.min(deadline, began + GRACE_MS) : deadline
  }

  answered(): void {
    this.#lastAnswered = this.#chosen.name
    for (const { trouble } of this.#candidates) trouble.end()
  }

  /** Returns nothing if the same model is to be asked again, and a diagnostic if none is. Or throws `ModelChanged`. */
  async failed(failure: Failure): Promise<string | undefined> {
    const failed = this.#chosen
    const { trouble, memory } = this.current
    failed.diagnostic = trouble.add(failure, memory.pace.servedAt)
    // A fallback would hide a wrong key or URL, and spend money elsewhere for as long as nobody looked.
    const isMisconfigured = failure.kind === 'lasting' || failure.kind === 'hung-up'
    if (failed === this.#own && failed.diagnostic !== undefined && isMisconfigured) return this.#giveUp()
    if (failed.diagnostic === undefined && trouble.retryAt < (trouble.began ?? 0) + GRACE_MS) return undefined
    if (failed.diagnostic !== undefined && failed !== this.#own) this.#noteUnusable(failed)

    // Those not yet tried come first, in the order of the settings.
    for (const next of this.#left().sort((a, b) => a.trouble.retryAt - b.trouble.retryAt || 0)) {
      if (next === failed) return undefined
      const isNew = next.loaded === undefined
      const loaded = (next.loaded ??= await this.#load(next))
      if (!loaded) continue
      if (isNew)
        this.noteOnce(`${next.name} took over from ${failed.name}, as "fallbackModels" allows. ${failure.cause}.`)
      this.#chosen = next
      this.current = { ...loaded, trouble: next.trouble }
      this.turn.runsOn(next.name)
      throw new ModelChanged()
    }
    return this.#giveUp()
  }

  /** Once for this turn. */
  noteOnce(text: string): void {
    if (!this.#noted.has(text)) this.turn.record({ type: 'note', text })
    this.#noted.add(text)
  }

  #left(): Candidate[] {
    return this.#candidates.filter(({ diagnostic }) => diagnostic === undefined)
  }

  async #load(candidate: Candidate): Promise<Candidate['loaded']> {
    const { context, descriptor } = this.launch
    try {
      if (descriptor.isModelFixed) throw new Error('The named agent fixes its model.')
      const choice = chooseModel(context, { stored: candidate.name, effort: descriptor.effort })
      const heldBy = descriptor.fork?.heldBy
      const why = heldBy && whyNotSent(heldBy, vendorOf(choice), context)
      if (why) throw new Error(`${why} ${howToWiden(context)}`)
      const model = await loadModel(choice)
      // The settings may give an alias.
      candidate.name = model.name
      if (model.name === this.#own.name) throw new Error('It is the model that failed.')
      return { model, memory: memoryOf(context.dataDir, model) }
    } catch (error) {
      candidate.diagnostic = error instanceof Refusal ? error.detail : messageOf(error)
      this.#noteUnusable(candidate)
      return undefined
    }
  }

  #giveUp(): string | undefined {
    this.turn.runsOn(this.#lastAnswered)
    const others = this.#candidates.filter((each) => each !== this.#own && each.loaded && each.diagnostic)
    return [this.#own.diagnostic, ...others.map(({ diagnostic }) => `A fallback failed too. ${diagnostic}`)].join(' ')
  }

  #noteUnusable({ name, diagnostic }: Candidate): void {
    this.noteOnce(`${name}, of "fallbackModels" in ${this.context.settingsFile}, could not be used. ${diagnostic}`)
  }
}
