import type { ModelChoice } from './choice.ts'

export interface LocalServer {
  seesImages?: boolean
  /** The media types that it cannot read, even for a model that sees. */
  refuses: string[]
}

export async function localServerOf(_choice: ModelChoice, _signal?: AbortSignal): Promise<LocalServer | undefined> {
  return undefined
}
