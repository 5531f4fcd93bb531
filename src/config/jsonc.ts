import { type Node, type ParseError, parseTree, printParseErrorCode } from 'jsonc-parser'
import { Refusal } from '../runtime/contract/errors.ts'

export interface JsoncDocument {
  /** Absent when the text holds only whitespace and comments. */
  root?: Node
  /** The file and line, for a message. */
  locate(offset: number): string
}

const QUOTE = 'Put keys and text in straight double quotes, and write numbers as plain digits'
const BACKSLASH = 'A backslash starts an escape: write \\\\ or / in a path'
const NUMBER = 'Write the number as plain digits'

// The text at fault is never shown: it may be a secret.
const FIXES: Record<ReturnType<typeof printParseErrorCode>, string> = {
  InvalidSymbol: `${QUOTE}. Indent with plain spaces or tabs, and start comments with //`,
  InvalidNumberFormat: NUMBER,
  PropertyNameExpected: `A key is missing. ${QUOTE}`,
  ValueExpected: 'Add the missing value, or remove the extra comma',
  ColonExpected: 'Add a colon after the key',
  CommaExpected: 'Add the comma that is missing before this point',
  CloseBraceExpected: 'Add the missing }',
  CloseBracketExpected: 'Add the missing ]',
  EndOfFileExpected: 'Put all settings inside one pair of { }',
  InvalidCommentToken: 'Remove the comment',
  UnexpectedEndOfComment: 'Close the comment with */',
  UnexpectedEndOfString: 'Close the text with " on the same line; write \\n for a line break and \\\\ for a backslash',
  UnexpectedEndOfNumber: NUMBER,
  InvalidUnicode: BACKSLASH,
  InvalidEscapeCharacter: BACKSLASH,
  InvalidCharacter: 'Write a tab or another control character in text as an escape, such as \\t',
  '<unknown ParseErrorCode>': 'Correct it',
}

export function parseJsonc(text: string, file: string): JsoncDocument {
  const linesBefore = (offset: number): string[] => text.slice(0, offset).split(/\r\n?|\n/)
  const locate = (offset: number): string => `${file}, line ${linesBefore(offset).length}`
  const errors: ParseError[] = []
  let root: Node | undefined
  try {
    root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true })
  } catch (error) {
    if (!(error instanceof RangeError)) throw error
    throw new Refusal('BAD_CONFIG', `${file} is nested too deeply to be settings. Correct or remove it.`)
  }
  const [first] = errors
  if (!first) return { root, locate }
  const column = (linesBefore(first.offset).at(-1)?.length ?? 0) + 1
  const fix = FIXES[printParseErrorCode(first.error)]
  throw new Refusal('BAD_CONFIG', `${locate(first.offset)}, column ${column}: not valid JSON. ${fix}.`)
}
