// Turns instruction files into text for a model: nothing twice, and within a budget.

import { isAbsolute } from 'node:path'
import { isWithin, nameIn } from '../../runtime/util/paths.ts'
import { ellipsize, listed, oneLine } from '../../runtime/util/text.ts'
import { bytesOf, fairShare } from '../../runtime/util/clip.ts'
import type { Instruction, PathRule } from './find.ts'

/** Less of a file than this says too little to be worth its heading. */
const MIN_SHARE = 400
/** A shorter section may well be repeated on purpose. */
const MIN_REPEAT_CHARS = 80

const MAX_LISTED_RULES = 50

export interface Layout {
  cwd: string
  top: string
  /** The bytes that the files may take together. */
  room: number
}

/**
 * Leaves out what an earlier file, or one of `given`, says word for word. It goes by sections, because AGENTS.md and
 * CLAUDE.md are often copies that differ in their title.
 */
export function withoutRepeats(files: readonly Instruction[], given: readonly Instruction[] = []): Instruction[] {
  const known = new Set<string>()
  const kept = [...given, ...files].map((file) => {
    const sections = file.text.split(/^(?=#{1,6} )/m)
    const isNew = (section: string): boolean => section.length < MIN_REPEAT_CHARS || !known.has(section.trim())
    const isCopy = known.has(file.real) || known.has(file.text.trim())
    const text = isCopy ? '' : sections.filter(isNew).join('').trim()
    for (const each of [file.real, file.text, ...sections]) known.add(each.trim())
    return { ...file, text }
  })
  return kept.slice(given.length).filter(({ text }) => text !== '')
}

/** Relative within the project, so that children in different worktrees share a cached prompt. */
function nameOf({ path }: Instruction, { cwd, top }: Layout): string {
  return oneLine(isWithin(top, path) ? nameIn(cwd, path) : path)
}

export function headingOf(file: Instruction, layout: Layout): string {
  const name = nameOf(file, layout)
  return `[${name}${file.owner === 'user' && isAbsolute(name) ? ", the user's own for all projects" : ''}]\n`
}

export function listRules(rules: readonly PathRule[], layout: Layout): string {
  const lines = rules.flatMap(({ files: [file], patterns }) =>
    file ? [`- ${nameOf(file, layout)}: ${ellipsize(oneLine(patterns.join(', ')), 200)}`] : [],
  )
  if (lines.length === 0) return ''
  const more = lines.length > MAX_LISTED_RULES ? ['There are more in the same folders.'] : []
  const lead = 'Before you work on a file that matches its patterns, read the rule:'
  return [lead, ...lines.slice(0, MAX_LISTED_RULES), ...more].join('\n')
}

const sizeOf = ({ text, unread }: Instruction): number => bytesOf(text) + unread

/** The longest files are cut first. If that would leave too little of each, the last rules and imports are left out. */
export function render(files: readonly Instruction[], layout: Layout): { sections: string[]; notes: string[] } {
  let { room } = layout
  const byRank = [...files.filter(({ isExtra }) => !isExtra).reverse(), ...files.filter(({ isExtra }) => isExtra)]
  let needed = 0
  const kept = new Set(
    byRank.filter((file, rank) => {
      needed += bytesOf(headingOf(file, layout)) + Math.min(sizeOf(file), MIN_SHARE)
      return needed <= room || rank === 0
    }),
  )
  for (const file of kept) room -= bytesOf(headingOf(file, layout))
  const share = fairShare([...kept].map(sizeOf), Math.max(room, 0))

  const notes: string[] = []
  const limit = `Its instructions may take ${layout.room} bytes together: shorten them, or give rules a "paths" header.`
  const cut = files.filter((file) => kept.has(file) && sizeOf(file) > share)
  const sections = files
    .filter((file) => kept.has(file))
    .map((file) => {
      if (!cut.includes(file)) return headingOf(file, layout) + file.text
      const start = Buffer.from(file.text)
        .toString('utf8', 0, share)
        .replace(/\ufffd$/, '')
      return `${headingOf(file, layout)}${start}\n[Cut after ${share} bytes. The rest is in the file.]`
    })
  const pathsOf = (some: Instruction[]): string => listed(some.map(({ path }) => oneLine(path)))
  if (cut.length > 0) notes.push(`It was given only the first ${share} bytes of ${pathsOf(cut)}. ${limit}`)
  const left = files.filter((file) => !kept.has(file))
  if (left.length > 0) {
    const names = left.map((file) => nameOf(file, layout))
    sections.push(`[Left out for want of room: ${listed(names, 5)}]`)
    notes.push(`It was not given ${pathsOf(left)}. ${limit}`)
  }
  return { sections, notes }
}
