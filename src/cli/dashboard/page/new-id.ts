/** A host's sandbox need not be a secure context, and then has no `randomUUID`. */
export function newId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-')
}
