import { shortHash } from '../contract/ids.ts'
import type { ScriptCall } from '../contract/workflow.ts'
import { sortedJson } from '../util/sorted-json.ts'

/** Names a run's calls by their content, and by how often the same was asked before. A label or a phase is no content. */
export class CallKeys {
  private readonly repeats = new Map<string, number>()

  next({ call, after }: ScriptCall): string {
    const content = call.kind === 'start' ? { ...call, options: { ...call.options, label: undefined } } : call
    return this.numbered(shortHash(sortedJson([content, after])))
  }

  numbered(hash: string): string {
    const repeat = this.repeats.get(hash) ?? 0
    this.repeats.set(hash, repeat + 1)
    return `${hash}-${repeat}`
  }
}

/** Closes the gaps among repeats, so that a call which worked at its second try answers the first try of the next run. */
export function renumbered<Value>(entries: [key: string, Value][]): Map<string, Value> {
  const keys = new CallKeys()
  const parts = entries.map(([key, value]) => {
    const [hash = '', repeat] = key.split('-')
    return { hash, repeat: Number(repeat), value }
  })
  return new Map(parts.sort((a, b) => a.repeat - b.repeat).map(({ hash, value }) => [keys.numbered(hash), value]))
}
