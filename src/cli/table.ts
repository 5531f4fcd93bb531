import type { Style } from './output.ts'

export type Cell = string | [Style, string]

export const compactNumber = new Intl.NumberFormat('en', { notation: 'compact' })

function textOf(cell: Cell | undefined): string {
  return typeof cell === 'object' ? cell[1] : (cell ?? '')
}

/** The last column is not padded, so it can hold a long label. */
export function tableOf(heading: string[], body: Cell[][]): Cell[] {
  const rows = [heading.map((title): Cell => ['dim', title]), ...body]
  const widths = heading
    .slice(0, -1)
    .map((_, column) => rows.reduce((most, cells) => Math.max(most, textOf(cells[column]).length), 0) + 2)
  return rows.flatMap((cells, index) => [
    index === 0 ? '' : '\n',
    ...cells.map((cell, column): Cell => {
      const padded = textOf(cell).padEnd(widths[column] ?? 0)
      return typeof cell === 'string' ? padded : [cell[0], padded]
    }),
  ])
}
