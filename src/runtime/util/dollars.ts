/** Drops the noise that sums of binary fractions gather. */
export function roundDollars(dollars: number): number {
  return Math.round(dollars * 1e9) / 1e9
}

/** With more digits for a small amount, which must not read as nothing. */
export function formatDollars(dollars: number): string {
  return `$${dollars.toFixed(dollars === 0 || dollars >= 0.1 ? 2 : Math.min(9, 1 - Math.floor(Math.log10(dollars))))}`
}
