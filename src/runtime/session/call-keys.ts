import { shortHash } from '../contract/ids.ts'
import type { ScriptCall } from '../contract/workflow.ts'
import { isRecord } from '../util/is-record.ts'

function sortKeys(_: string, value: unknown): unknown {
  return isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value
}

/** Names a run's calls by their content, and by how often the same was asked before. A label or a phase is no content. */
export class CallKeys {
  private readonly repeats = new Map<string, number>()

  next({ call, after }: ScriptCall): string {
    const content = call.kind === 'start' ? { ...call, options: { ...call.options, label: undefined } } : call
    const hash = shortHash(JSON.stringify([content, after], sortKeys))
    const repeat = this.repeats.get(hash) ?? 0
    this.repeats.set(hash, repeat + 1)
    return `${hash}-${repeat}`
  }
}
