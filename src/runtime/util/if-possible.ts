/** Undefined if it throws: for something that may be missing or closed to us. */
export function ifPossible<Value>(get: () => Value): Value | undefined {
  try {
    return get()
  } catch {
    return undefined
  }
}
