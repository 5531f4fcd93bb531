// Characters that a model cannot tell apart, or cannot type.

import { spellOut } from '../../../runtime/util/text.ts'

const SPACES = ' \t\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000'
const INVISIBLE = '\u00ad\u200b\u200e\u200f\u202a\u202c\u2060\ufeff'
/** Each starts with the character that is typed for the others. */
const GROUPS = [SPACES, "'‘’‚‛ʼ′", '"“”„‟″', '-‐‑‒–—―−']

/** The source of a pattern for one character of a blank. */
export const BLANK = `[${SPACES}${INVISIBLE}]`

const PLAIN = new Map(GROUPS.flatMap((group) => group.split('').map((mark) => [mark, group.charAt(0)] as const)))
const FOLDED = new RegExp(`${BLANK}{2,}|[${SPACES.slice(1)}${INVISIBLE}]|[${nonAsciiOf(GROUPS)}]`, 'g')
const HAS_SPACE = new RegExp(`[${SPACES}]`)
const HARD_TO_SEE = new RegExp(`[${nonAsciiOf(GROUPS)}${INVISIBLE}\u0300-\u036f…]`, 'g')

function nonAsciiOf(groups: string[]): string {
  return groups.map((group) => group.slice(1)).join('')
}

/** Texts that look alike have the same fold. A run of blanks becomes one space. Letter case stays. */
export function fold(text: string): string {
  return text
    .normalize('NFD')
    .replace(FOLDED, (marks) => PLAIN.get(marks) ?? (HAS_SPACE.test(marks) ? ' ' : ''))
    .replaceAll('…', '...')
}

/** The ways to write one character with its accents, itself among them. */
export function spellingsOf(character: string): string[] {
  const group = GROUPS.find((each) => each.includes(character))
  return group?.split('') ?? [...new Set([character, character.normalize('NFC'), character.normalize('NFD')])]
}

/** As a JSON string in which each look-alike is an escape, which any model can see and copy. */
export function spelled(text: string): string {
  return spellOut(JSON.stringify(text), HARD_TO_SEE)
}
