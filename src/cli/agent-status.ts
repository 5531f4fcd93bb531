import type { Status } from '../runtime/contract/api.ts'

/** Whether an agent with this status has yet to settle. A status of a newer runtime has no value here. */
export const IS_LIVE: Record<Status, boolean> = { running: true, idle: true, ready: false, done: false }
