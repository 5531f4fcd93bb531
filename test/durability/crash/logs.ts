// The logs are read as plain JSON, so that a fault in the product's own reader cannot hide one in its writer.

import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import type { EventOf, Logged } from '../../../src/runtime/contract/events.ts'
import type { Site } from './site.ts'

export const namesIn = (folder: string) => (existsSync(folder) ? readdirSync(folder) : [])

function pathsIn(dataDir: string) {
  return namesIn(join(dataDir, 'workspaces')).flatMap((key) => {
    const folder = join(dataDir, 'workspaces', key, 'sessions')
    return namesIn(folder).flatMap((name) => (name.endsWith('.jsonl') ? [join(folder, name)] : []))
  })
}

function read(paths: string[], workspace: string, linesOf: (text: string) => string[]) {
  const eventsIn = (path: string) => linesOf(readFileSync(path, 'utf8')).map((line): Logged => JSON.parse(line))
  const logs = paths.map((path) => [basename(path, '.jsonl'), eventsIn(path)] as const)
  return new Map(logs.filter(([, events]) => only(events, 'header')[0]?.workspace === workspace))
}

type Place = Pick<Site, 'dataDir' | 'workspace'>

/** A workspace's logs, with no runtime at work. */
export function logsIn({ dataDir, workspace }: Place) {
  return read(pathsIn(dataDir), workspace, (text) => text.trimEnd().split('\n'))
}

/** The same while they are being written, when a last line may be torn. */
export function logsSoFar({ dataDir, workspace }: Place, isWanted: (id: string) => boolean = () => true) {
  const paths = pathsIn(dataDir).filter((path) => isWanted(basename(path, '.jsonl')))
  return read(paths, workspace, (text) => text.split('\n').slice(0, -1))
}

/** Those of agents that are live or have undelivered notices. */
export function openLogs(place: Place) {
  const open = new Set(namesIn(join(place.dataDir, 'open')).map((name) => name.split('.')[1]))
  return logsSoFar(place, (id) => open.has(id))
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
