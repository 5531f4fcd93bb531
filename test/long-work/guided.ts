import { expect } from 'vitest'
import type { SettingsInput, Start } from '../../src/index.ts'
import type { FullReply } from '../support/scripted-model.ts'
import { createWorld, type World } from '../support/world.ts'

type Call = NonNullable<FullReply['calls']>[number]

export interface Given {
  /** Paths from the workspace, or from the home with `~/`. */
  files?: Record<string, string | Buffer>
  prepare?(world: World): void
  /** One for each step. */
  calls?: Call[]
  start?: Omit<Start, 'prompt'>
  settings?: SettingsInput
  env?(world: World): Record<string, string>
  contextTokens?: number
  /** From the world's root. */
  workspace?: string
}

export const reading = (path: string): Call => ({ name: 'read_file', input: { path } })
export const rulesIn = (text: string) => text.match(/(?<=Rule )\S+/g)?.join(' ') ?? ''

/** Runs one child in a project with these files, and returns what its model was sent. */
export async function guided({ files = {}, calls = [], contextTokens, ...given }: Given) {
  const world = await createWorld({
    script: ({ results }) => (results.length < calls.length ? { calls: [calls[results.length]] } : 'ok'),
    settings: { endpoints: { compatible: { contextTokens } }, ...given.settings },
  })
  for (const [path, content] of Object.entries(files)) world.write(path.replace(/^~/, world.home), content)
  given.prepare?.(world)
  const workspace = `${world.root}/${given.workspace ?? 'work'}`
  const runtime = await world.runtime({ workspace, env: given.env?.(world) })
  const { id } = await runtime.startContinuable({ prompt: 'go', ...given.start })
  const settled = async (agent = id) => {
    const notice = (await runtime.wait([agent])).at(-1)
    expect(notice).toMatchObject({ stop_reason: 'completed' })
    return { notes: ('notes' in notice && notice.notes) || [], ...world.model.requests.at(-1) }
  }
  return { world, runtime, id, settled, ...(await settled()) }
}
