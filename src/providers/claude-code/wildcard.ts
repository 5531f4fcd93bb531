// Matches the file names in Claude Code's rules. A repository can supply one, so none may take long.

const escapeText = (text: string): string => text.replace(/[^\w ]/g, (mark) => (mark < '\x80' ? `\\${mark}` : mark))

/** Takes the first place where each piece fits and never goes back, which is enough between two stars. */
function joinPieces([first, ...rest]: string[]): RegExp {
  const last = rest.pop()
  const middle = rest.map((piece, at) => `(?=(?<p${at}>.*?${piece}))\\k<p${at}>`).join('')
  return new RegExp(`^${first}${middle}${last === undefined ? '' : `.*${last}`}$`, 'si')
}

/** One name of a path, as in a .gitignore. Claude Code ignores case. */
export function namePattern(pattern: string): RegExp {
  const pieces = ['']
  for (const [token] of pattern.matchAll(/\*+|\\.|\[[^\]\\]+\]|./gs)) {
    if (token.startsWith('*')) pieces.push('')
    else pieces.push(pieces.pop() + sourceOf(token))
  }
  return joinPieces(pieces)
}

function sourceOf(token: string): string {
  if (token === '?') return '.'
  if (token.length < 3) return escapeText(token.slice(-1))
  // A range that runs backwards is no regular expression.
  const isValid = [...token.matchAll(/(?=(.)-([^\]]))/gs)].every(([, from = '', to = '']) => from <= to)
  return isValid ? token.replace(/^\[!/, '[^') : '.'
}
