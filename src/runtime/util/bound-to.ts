/** These methods of `owner`, as a plain object of functions. */
export function boundTo<Owner, Name extends keyof Owner>(owner: Owner, ...names: Name[]): Pick<Owner, Name> {
  const call = (name: Name, args: unknown[]): unknown => (owner[name] as (...args: unknown[]) => unknown)(...args)
  return Object.fromEntries(names.map((name) => [name, (...args: unknown[]) => call(name, args)])) as Pick<Owner, Name>
}
