import type { Replies, Request } from '../contract/api.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { allHandled } from '../util/exhaustive.ts'

export function definitions(
  { runners }: Core<'runners'>,
  { context }: Caller,
  request: Request<'definitions'>,
): Promise<Replies['definitions']> {
  allHandled(request)
  return runners.run('definitions', { context })
}
