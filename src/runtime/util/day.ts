/** The local date, as 2026-01-31. */
export function dayOf(date: Date): string {
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 10)
}

/** The local date and time, as 2026-01-31 14:05. */
export function minuteOf(date: Date): string {
  return `${dayOf(date)} ${date.toTimeString().slice(0, 5)}`
}
