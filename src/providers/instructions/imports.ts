// Finds the `@path` imports of an instruction file.

/** Code blocks, comments and code spans. One that is never closed runs to the end, which keeps the search linear. */
const NOT_PROSE =
  /^[ \t]*(?:[-*+] +|\d+[.)] +)?(`{3,}|~{3,}(?!~))[^`\n]*\n[^]*?(?:^[ \t]*\1|(?![^]))|<!--[^]*?(?:-->|(?![^]))|`[^`\n]*`/gm
const IMPORT = /(?<=(?:^|\s)[*_[]{0,3})@((?:\\ |\S){1,300})/g
const AFTER_PATH = /(#|\]\().*|[.,;:!?)\]*_"'。、，）]+$/

/** As they are written, in order. Most are no files at all, but people and packages. */
export function importsIn(text: string): string[] {
  const written = [...text.replace(NOT_PROSE, ' ').matchAll(IMPORT)].map(([, path = '']) =>
    path.replaceAll('\\ ', ' ').replace(AFTER_PATH, ''),
  )
  return [...new Set(written)].filter(Boolean)
}

/** Whether its absence is worth a note. */
export function namesDocument(written: string): boolean {
  return /\.(md|mdc|mdx|txt)$/i.test(written)
}
