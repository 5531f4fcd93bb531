import type { Host } from './host.ts'
import { openLogs } from './logs.ts'
import { type Site, until } from './site.ts'

/** Waits until every agent of the workspace has settled and the host has read all notices, those of its earlier servers too. */
export async function drain(host: Host, place: Pick<Site, 'dataDir' | 'workspace'>) {
  const isDrained = async () => {
    const { running, notices } = await host.call('wait_agent', { timeout_seconds: 5 })
    return running.length + notices.length + openLogs(place).size === 0
  }
  await until('the last settlements', isDrained, 20).catch((error) => {
    throw new Error(`${error.message}. Still open: ${[...openLogs(place).keys()].join(', ')}`)
  })
}
