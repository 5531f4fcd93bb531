// Shows another's text to a person who decides by it, so that every character is seen and none is obeyed.

/** Controls, marks that reorder text, and whatever takes no room or passes for a space. */
const UNSEEN = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu

/** One line in double quotes, which nothing in `text` can close. */
export function inQuotes(text: string): string {
  const escaped = (mark: string): string => `\\u{${mark.codePointAt(0)?.toString(16)}}`
  return JSON.stringify(text).replaceAll(UNSEEN, escaped)
}

/** A path or a name as it is, or in quotes if its ends or any of its characters could be mistaken. */
export function unmistakable(name: string): string {
  if (name.includes('"') || name.search(UNSEEN) >= 0) return inQuotes(name)
  if (!name.includes(' ')) return name
  // As Windows users know it. It cannot pass for an escaped path, in which the drive's backslash is doubled too.
  return /^[a-z]:\\(?!\\)/i.test(name) ? `"${name}"` : inQuotes(name)
}
