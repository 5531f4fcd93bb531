// What the user should know about the way to the runtime. No answer of the runtime says it.
import type { Service } from '../runtime/contract/api.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { escapeControls } from './escape-controls.ts'

export class ConnectionNotes {
  private readonly untold = new Set<string>()

  constructor(private readonly context: () => Promise<Context>) {}

  /** A command prints it, and a server puts it on its next result. */
  readonly add = (note: string): void => {
    this.untold.add(note)
    this.context()
      .then(({ role }) => {
        if (role !== 'server' && this.untold.delete(note)) process.stderr.write(`Note: ${escapeControls(note)}\n`)
      })
      .catch(() => {})
  }

  carriedBy(service: Service): Service {
    const collect: Service['collect'] = async (request, signal) => {
      const reply = await service.collect(request, signal)
      if (this.untold.size === 0) return reply
      const notes = [...this.untold, ...(reply.notes ?? [])]
      this.untold.clear()
      return { ...reply, notes }
    }
    return { ...service, collect }
  }
}
