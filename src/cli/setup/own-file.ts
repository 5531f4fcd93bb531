import { Refusal } from '../../runtime/contract/errors.ts'
import { FileDraft } from './file-draft.ts'

const HEADING = 'Written by "subagent-mcp setup", which replaces this file, and with --no-hook removes it.'

/** A file that is wholly ours, in a host's folder. Its first line tells it from a user's file of the same name. */
export class OwnFile extends FileDraft {
  preview = ''
  private readonly heading: string

  constructor(file: string, commentMark: string) {
    super(file)
    this.heading = `${commentMark} ${HEADING}`
  }

  get isOurs(): boolean {
    return this.original.startsWith(this.heading)
  }

  write(content: string): void {
    if (this.exists && !this.isOurs)
      throw new Refusal('BAD_CONFIG', `${this.file} was not written by setup. Rename it, and run setup again.`)
    this.preview = `${this.heading}\n${content.trimEnd()}`
    this.text = `${this.preview}\n`
  }

  remove(): void {
    this.isRemoved = this.isOurs
  }
}
