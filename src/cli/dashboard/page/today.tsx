import type { VNode } from 'preact'
import { useRef, useState } from 'preact/hooks'
import type { Spent } from '../../../runtime/contract/cost.ts'
import { formatDollars } from '../../../runtime/util/dollars.ts'
import { call, usePoll } from './client.ts'
import { describeDollars } from './format.ts'

/** What the workspace has spent today, against `maxCostPerDay`. */
export function Today({ tokens, cap }: { tokens: number; cap: number | undefined }): VNode | null {
  const [spent, setSpent] = useState<Spent>()
  // The runtime reads the day's whole ledger for this, so it is asked only when the sum can have changed.
  const { current: versions } = useRef({ wanted: '', read: '' })
  versions.wanted = `${tokens} ${new Date().toDateString()}`
  usePoll(async () => {
    const { wanted, read } = versions
    if (wanted !== read) setSpent(await call('today', {}))
    versions.read = wanted
    return false
  })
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
