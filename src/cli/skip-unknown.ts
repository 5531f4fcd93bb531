/**
 * Follows a switch whose every case returns. A member of the union that has no case fails the type checker here, while
 * one that only a newer runtime knows is skipped.
 */
export function skipUnknown(_unhandled: never): [] {
  return []
}
