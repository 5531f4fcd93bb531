// Gives a child the instructions of a folder, and the rules for a file, when a call first touches it.

import { statSync } from 'node:fs'
import { dirname } from 'node:path'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Entry, Fact } from '../../runtime/contract/events.ts'
import type { Tool } from '../../runtime/contract/provider.ts'
import { isWithin, nameIn } from '../../runtime/util/paths.ts'
import { orElse, patiently } from '../../runtime/util/shortage.ts'
import { memoized } from '../memoized.ts'
import { between } from '../project.ts'
import { type Found, findIn, type Instruction, joined } from './find.ts'
import { fewOf, type Guidance } from './load.ts'
import { Reader } from './reader.ts'
import { headingOf, render, withoutRepeats } from './render.ts'

const LEAD = '[The result ends here. These instructions hold for the files that you are now working with.]'

export class NearbyInstructions {
  private readonly touched: string[] = []

  constructor(
    private readonly guidance: Guidance,
    private readonly record: (fact: Fact) => void,
  ) {}

  /** Takes a real path. */
  touch(path: string): void {
    this.touched.push(path)
  }

  /**
   * The tools of one step, with the instructions added to their results. `seen` is what the model still sees, so
   * a resumed child or a fork is not given them again, and a compacted one is.
   */
  addTo(tools: readonly Tool[], seen: { entries: readonly Entry[] }): Tool[] {
    const { layout } = this.guidance
    const givenNow = new Set<string>()
    const isNew = (file: Instruction): boolean => {
      const heading = `\n\n${headingOf(file, layout)}`
      return (
        !givenNow.has(file.path) &&
        !seen.entries.some((each) => each.type === 'tool-result' && each.text.includes(heading))
      )
    }
    return tools.map((tool) => ({
      ...tool,
      call: async (input, call) => {
        const result = await tool.call(input, call)
        const files = (await this.filesFor(this.touched.splice(0))).filter(isNew)
        if (files.length === 0) return result
        for (const { path } of files) givenNow.add(path)
        const { sections, notes } = render(files, layout)
        this.note(notes)
        return { ...result, text: [result.text, LEAD, ...sections].join('\n\n') }
      },
    }))
  }

  /** What holds for these real paths, and is not in the prompt. */
  async filesFor(paths: string[]): Promise<Instruction[]> {
    const { project, found: given } = this.guidance
    const files: Instruction[] = []
    for (const path of new Set(paths)) {
      const isFolder = orElse(false, () => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false)
      const below = between(project.top, isFolder ? path : dirname(path)).filter(
        (each) => !project.folders.includes(each),
      )
      const found = joined(await Promise.all(below.map(this.foundIn)))
      const rules = [...given.rules, ...found.rules].filter(
        ({ base, matches }) => !isFolder && isWithin(base, path) && matches(nameIn(base, path)),
      )
      // A child that opens an instruction file has it in the result already.
      files.push(...[...found.files, ...rules.flatMap((rule) => rule.files)].filter(({ real }) => real !== path))
    }
    return files.length > 0 ? withoutRepeats(files, given.files) : []
  }

  private readonly foundIn = memoized(async (folder): Promise<Found> => {
    const reader = new Reader(this.guidance.site, this.guidance.project)
    // The tool's own result stands, whatever happens here.
    const found = await patiently(() => findIn(reader, folder)).catch((error: unknown) =>
      reader.leaveOut(`the instructions in ${folder}`, messageOf(error)),
    )
    this.note(fewOf(reader.notes))
    return found ?? joined([])
  })

  private note(notes: string[]): void {
    for (const text of notes) this.record({ type: 'note', text })
  }
}
