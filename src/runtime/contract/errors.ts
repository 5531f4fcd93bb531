import * as z from 'zod'

export const errorCode = z.enum([
  'INVALID_ARGUMENT',
  'NO_PROVIDER',
  'DUPLICATE_PROVIDER',
  'UNSUPPORTED_CAPABILITY',
  'UNKNOWN_AGENT',
  'UNAUTHORIZED',
  'NOT_RESUMABLE',
  'DEPTH_EXCEEDED',
  'LIMIT_EXCEEDED',
  'BAD_CONFIG',
  'UNAVAILABLE',
])
export type ErrorCode = z.infer<typeof errorCode>

/** A call that was turned down and changed nothing. `detail` says what happened and what to do. */
export class Refusal extends Error {
  override readonly name = 'Refusal'

  constructor(
    readonly code: ErrorCode,
    readonly detail: string,
  ) {
    super(`${code}: ${detail}`)
  }
}

/** The one refusal that a client retries by itself, on the next runtime. */
export class RuntimeClosing extends Refusal {
  constructor() {
    super('UNAVAILABLE', 'The runtime is closing. Call again once it has restarted.')
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** The error's own `code`, such as `ENOENT` or `ERR_SSL_…`. `errnoIn` takes only an errno, and looks into causes too. */
export function errnoOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined
}

/** Also finds one of another copy of this class, which a plugin or another bundle may have. */
export function refusalIn(error: unknown): Refusal | undefined {
  if (error instanceof Refusal) return error
  // A plugin's may have a code of its own, which a client gets as part of the text.
  const code = error instanceof Error && error.name === 'Refusal' ? z.custom<ErrorCode>() : errorCode
  const foreign = z.object({ code, detail: z.string() }).safeParse(error).data
  return foreign && new Refusal(foreign.code, foreign.detail)
}

export function asRefusal(error: unknown): Refusal {
  return (
    refusalIn(error) ??
    new Refusal('UNAVAILABLE', `${messageOf(error)}. Try again; if it repeats, see runtime.log in the data directory.`)
  )
}

export function describeIssues(error: z.ZodError): string {
  return error.issues
    .map(({ path, message }) => (path.length > 0 ? `${path.join('.')}: ${message}` : message))
    .join('; ')
}

export function parseArguments<T>(schema: z.ZodType<T>, input: unknown): T {
  const parsed = schema.safeParse(input)
  if (parsed.success) return parsed.data
  throw new Refusal('INVALID_ARGUMENT', `${describeIssues(parsed.error)}. Correct the arguments and call again.`)
}
