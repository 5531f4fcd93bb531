import type { VNode } from 'preact'
import { formatDollars } from '../../../runtime/util/dollars.ts'
import { call, useReply } from './client.ts'
import { describeDollars } from './format.ts'

/** What the workspace has spent today, against `maxCostPerDay`. */
export function Today({ tokens, cap }: { tokens: number; cap: number | undefined }): VNode | null {
  // The runtime reads the day's whole ledger for this.
  const [spent] = useReply(() => call('today', {}), `${tokens} ${new Date().toDateString()}`)
  if (!spent || (spent.requests === 0 && cap === undefined)) return null
  const isReached = cap !== undefined && (spent.cost_usd ?? 0) >= cap
  return (
    <span
      class={`today${isReached ? ' reached' : ''}`}
      title={cap === undefined ? undefined : 'The cap is maxCostPerDay'}
    >
      Cost today: {describeDollars([spent]) ?? formatDollars(0)}
      {cap !== undefined && ` of ${formatDollars(cap)}`}
      {isReached && ', cap reached'}
    </span>
  )
}
