// Edits JSON with comments in place. The library's `modify` reformats nearby lines, and moves or drops their comments.

import { createScanner, getNodeValue, type Node } from 'jsonc-parser'
import { parseJsonc } from '../../config/jsonc.ts'
import type { Change, Format, ValuePath } from './value-paths.ts'

const valueOf = (member: Node): Node => (member.type === 'property' && member.children?.[1]) || member
const endOf = (node: Node): number => node.offset + node.length

/** If a key is given twice, hosts read the last. */
function memberOf({ children = [] }: Node, key: ValuePath[number]): Node | undefined {
  return typeof key === 'number' ? children[key] : children.findLast((each) => each.children?.[0]?.value === key)
}

function splice(text: string, from: number, to: number, content = ''): string {
  return text.slice(0, from) + content + text.slice(to)
}

function commaAfter(text: string, node: Node): number | undefined {
  const scanner = createScanner(text, true)
  scanner.setPosition(endOf(node))
  scanner.scan()
  return text[scanner.getTokenOffset()] === ',' ? scanner.getTokenOffset() : undefined
}

/** The text from the start of the line to `offset`. */
function lineBefore(text: string, offset: number): string {
  const before = text.slice(0, offset)
  return before.slice(Math.max(before.lastIndexOf('\n'), before.lastIndexOf('\r')) + 1)
}

function remove(text: string, parent: Node, member: Node): string {
  const comma = commaAfter(text, member)
  const lead = lineBefore(text, member.offset)
  const cut = splice(comma === undefined ? text : splice(text, comma, comma + 1), member.offset, endOf(member))
  const blank = lead.trim() === '' ? /^[ \t]*(\r\n?|\n)/.exec(cut.slice(member.offset))?.[0] : undefined
  const tidy = blank ? splice(cut, member.offset - lead.length, member.offset + blank.length) : cut
  const previous = comma === undefined ? parent.children?.at(-2) : undefined
  const trailingComma = previous && commaAfter(text, previous)
  return trailingComma === undefined ? tidy : splice(tidy, trailingComma, trailingComma + 1)
}

function edit(text: string, { path, value }: Change, after: unknown, eol: string): string {
  const { root } = parseJsonc(text, '')
  const key = path.at(-1)
  const unit = /^[ \t]+(?=")/m.exec(text)?.[0] ?? '  '
  const render = (what: unknown, indent: string): string =>
    JSON.stringify(what, null, unit).replaceAll('\n', eol + indent)
  if (!root || key === undefined) return text + (/[^\r\n]$/.test(text) ? eol : '') + render(after, '') + eol

  const indentAt = (offset: number): string => /^[ \t]*/.exec(lineBefore(text, offset))?.[0] ?? ''
  const parent = path.slice(0, -1).reduce((node, step) => valueOf(memberOf(node, step) ?? node), root)
  const member = memberOf(parent, key)
  if (member && value === undefined) return remove(text, parent, member)
  if (member) return splice(text, valueOf(member).offset, endOf(member), render(value, indentAt(member.offset)))

  const last = parent.children?.at(-1)
  const close = endOf(parent) - 1
  const end = text.slice(0, close).trimEnd().length
  const isMultiline = /[\r\n]/.test(text.slice(end, close))
  const outer = indentAt(parent.offset)
  const indent = last && lineBefore(text, last.offset).trim() === '' ? indentAt(last.offset) : outer + unit
  const name = typeof key === 'number' ? '' : `${JSON.stringify(key)}: `
  const addition =
    last && !isMultiline
      ? ` ${name}${JSON.stringify(value)}`
      : eol + indent + name + render(value, indent) + (isMultiline ? '' : eol + outer)
  // Spaces at the end of the last line stay on that line.
  const at = isMultiline ? end + text.slice(end, close).search(/[\r\n]/) : end
  const added = splice(text, at, at, addition)
  return last && commaAfter(text, last) === undefined ? splice(added, endOf(last), endOf(last), ',') : added
}

export const jsonc: Format = {
  parse(text, file) {
    const { root } = parseJsonc(text, file)
    // The clone has ordinary prototypes, so that it compares equal to a value that we built.
    return root ? structuredClone(getNodeValue(root)) : {}
  },
  edit,
  show: (value) => JSON.stringify(value, null, 2),
}
