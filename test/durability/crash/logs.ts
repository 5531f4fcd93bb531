// The logs are read as plain JSON, so that a fault in the product's own reader cannot hide one in its writer.

import { readdirSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import type { EventOf, Logged } from '../../../src/runtime/contract/events.ts'

export function logsIn(dataDir: string) {
  const names = readdirSync(dataDir, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.jsonl'))
  const linesOf = (name: string) => readFileSync(join(dataDir, name), 'utf8').trimEnd().split('\n')
  return new Map(names.map((name) => [basename(name, '.jsonl'), linesOf(name).map((line): Logged => JSON.parse(line))]))
}

export function only<Type extends Logged['type']>(events: Logged[], ...types: Type[]) {
  return events.filter((event): event is EventOf<Type> & Logged => types.includes(event.type as Type))
}

/** Returns a function that adds to `problems` where two values differ. */
export function comparer(problems: string[]) {
  return (what: string, found: unknown, wanted: unknown) => {
    const [a, b] = [JSON.stringify(found), JSON.stringify(wanted)]
    if (a !== b) problems.push(`${what}: found ${a}, wanted ${b}`)
  }
}
