import { draw } from './draw.ts'
import type { Kind } from './faults.ts'

/** How often each kind is drawn, once a round has had one of each. */
const WEIGHTS: Record<Kind, number> = {
  kill: 12,
  sigterm: 2,
  runner: 8,
  host: 3,
  everything: 2,
  upgrade: 1,
  run: 1,
  pause: 3,
  disk: 4,
  plugin: 0,
  stream: 0,
}

export const KINDS = Object.keys(WEIGHTS) as Kind[]

/**
 * The faults of one round, in order. `runner` moves all of a round's work out of the runtime, and `disk` makes its syncs
 * free, so each is left out of half of the rounds.
 */
export function planOf(seed: string, round: number, length: number, allowed: Kind[]): Kind[] {
  const isLeftOut = (kind: Kind) => (kind === 'runner' && round % 2 === 1) || (kind === 'disk' && round % 4 >= 2)
  const kinds = allowed.every(isLeftOut) ? allowed : allowed.filter((kind) => !isLeftOut(kind))
  const weighted = kinds.flatMap((kind) => Array<Kind>(WEIGHTS[kind]).fill(kind))
  const deck = weighted.length > 0 ? weighted : kinds
  const drawn = Array.from({ length }, (_, index) => deck[draw(seed, `${index} kind`, deck.length)])
  return shuffled(seed, [...shuffled(seed, kinds), ...drawn].slice(0, length))
}

function shuffled(seed: string, kinds: Kind[]) {
  const placed = kinds.map((kind, index) => ({ kind, place: draw(seed, `${index} of ${kinds.length}`, 2 ** 32) }))
  return placed.sort((a, b) => a.place - b.place).map(({ kind }) => kind)
}
