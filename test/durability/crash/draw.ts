import { createHash } from 'node:crypto'

/** A whole number below `bound` that depends on the seed and the key alone, so that timing cannot shift it. */
export function draw(seed: string, key: string, bound: number) {
  return createHash('sha256').update(`${seed} ${key}`).digest().readUInt32BE() % bound
}
