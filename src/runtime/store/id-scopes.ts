// An agent's id must be unique in the data directory, and a program's own id is unique only in its workspace. So the
// first follows from the second and a scope. A workspace has one scope for new agents, and those of agents that moved in.

import { randomUUID } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import * as z from 'zod'
import { Refusal } from '../contract/errors.ts'
import { renameSync } from '../util/busy-files.ts'
import { parseJson } from '../util/lines.ts'
import { PRIVATE_FILE } from './durable.ts'
import type { Store } from './store.ts'

const scopes = z.tuple([z.string()], z.string())
type Scopes = z.infer<typeof scopes>

/** The first is for new agents. */
export function scopesOf(store: Store, workspaceKey: string): Scopes {
  const file = store.idScopesOf(workspaceKey)
  if (!existsSync(file)) return [workspaceKey]
  const stored = scopes.safeParse(parseJson(readFileSync(file, 'utf8'))).data
  if (stored) return stored
  throw new Refusal(
    'UNAVAILABLE',
    `${file} is damaged. Restore it, or delete it: calls with ids from before the workspace was moved then start anew.`,
  )
}

function write(store: Store, workspaceKey: string, all: string[]): void {
  const file = store.idScopesOf(workspaceKey)
  store.makeRoomFor(workspaceKey)
  writeFileSync(`${file}.draft`, JSON.stringify([...new Set(all)]), { mode: PRIVATE_FILE, flush: true })
  renameSync(`${file}.draft`, file)
}

/** Before agents move. Whatever is at the old path later gets a new scope, so that its ids differ from theirs. */
export function passScopes(store: Store, from: string, to: string): void {
  const passed = scopesOf(store, from)
  write(store, from, [randomUUID(), ...passed])
  write(store, to, [...scopesOf(store, to), ...passed])
}
