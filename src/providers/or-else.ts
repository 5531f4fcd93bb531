/** The result of `read`, or `fallback` if it throws. For files that may vanish or be unreadable at any moment. */
export function orElse<Value>(fallback: Value, read: () => Value): Value {
  try {
    return read()
  } catch {
    return fallback
  }
}
