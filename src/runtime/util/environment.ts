export type Environment = Readonly<Record<string, string | undefined>>

/** Hosts fill an optional field that was left blank with an empty string. */
export function variable(env: Environment, name: string): string | undefined {
  return env[name]?.trim() || undefined
}
