// What the app's page and its server say to each other through the host.
import type { RouteInputs, RouteOutputs } from '../dashboard/routes.ts'
import type { Finding } from '../doctor/check.ts'

export interface AppInputs extends Omit<RouteInputs, 'shown' | 'survey'> {
  /** Makes the calling view the latest. */
  open: object
  doctor: object
  /** The next part of a long reply. */
  part: { id: string }
}

export interface AppOutputs extends Omit<RouteOutputs, 'shown' | 'survey'> {
  open: null
  /** Null while the checks are still running. */
  doctor: Finding[] | null
}

/** The first line of each result. After it comes a part of the JSON of an `AppReply`. */
export interface PartHeader {
  /** Names the next part. */
  next?: string
  /** Another view was opened after this one. */
  isSuperseded: boolean
}

export type AppReply = { value: unknown } | { error: { code: string; message: string } }
