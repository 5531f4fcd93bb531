// Reads instruction files, which go to a model unasked, and keeps a note of each that it cannot give.

import { existsSync } from 'node:fs'
import { messageOf } from '../../runtime/contract/errors.ts'
import { settingsPlace } from '../../runtime/contract/extension-form.ts'
import { whyNotOnShare } from '../../runtime/contract/network-shares.ts'
import { isShortage } from '../../runtime/util/errno.ts'
import { whyNoFile } from '../../runtime/util/path-spellings.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { once } from '../memoized.ts'
import { type Policy, policyOf, type Withheld } from '../policy.ts'
import { type Project, type Site, withOriginal } from '../project.ts'
import { isLink, realPathOf, realPathOrSelf } from '../real-path.ts'
import { type FileStart, readStart } from './file-start.ts'

/** The user's own, although they lie in the project: git's files can hold a token. */
const PRIVATE = /[\\/](\.git([\\/]|$)|\.env(?!.*\.(example|sample|template)$)(\.[^\\/]*)?$)/i
const DOCUMENT = /(\.(md|mdc|mdx|markdown)|[\\/](\.cursorrules|README))$/i

export interface GuidedSite extends Site {
  withheld?: Withheld
  /** For a child that may not read files, or whose rules for reading we do not know. */
  onlyMarkdown?: boolean
}

/** The user's files may lead anywhere that is not hidden. A project's may not leave it. */
export type Owner = 'user' | 'project'

export interface TextFile extends FileStart {
  /** Where it was found. */
  path: string
  real: string
}

export class Reader {
  /** Made on first use: it costs more than all the rest of a child's start. */
  private readonly policy: () => Policy

  constructor(
    readonly site: GuidedSite,
    readonly project: Project,
    readonly notes: string[] = [],
  ) {
    // Whatever the child's sandbox: with full access, a repository's link could send a secret to the model.
    this.policy = once(() => policyOf({ ...site, sandbox: 'read-only' }))
  }

  /** A worktree lacks what git does not track, such as CLAUDE.local.md, so that comes from the user's checkout. */
  locate(path: string): string | undefined {
    return withOriginal(this.project, path).find((each) => this.isRemote(each) || existsSync(each) || isLink(each))
  }

  /** Such a path counts as found, unseen, so that `permit` can say why it is not read. */
  isRemote(path: string): boolean {
    return whyNotOnShare(path, this.site.context) !== undefined
  }

  /** Nothing if it is missing or blank, or if a note says why. */
  async read(asked: string, owner: Owner): Promise<TextFile | undefined> {
    const path = this.locate(asked)
    if (path === undefined) return undefined
    try {
      const real = this.permit(path, owner)
      if (!existsSync(real)) throw new Error('it is a link to a file that is gone.')
      if (owner === 'project' && !DOCUMENT.test(real)) this.permitData(real)
      const start = await readStart(real)
      return start.text.trim() === '' ? undefined : { path, real, ...start }
    } catch (error) {
      return this.failed(path, error)
    }
  }

  /** A shortage says nothing about the file, so it is thrown on. */
  failed(path: string, error: unknown): undefined {
    if (isShortage(error)) throw error
    this.leaveOut(path, messageOf(error))
  }

  leaveOut(path: string, why: string): undefined {
    this.notes.push(`It was not given ${ellipsize(oneLine(path), 300)}: ${why}`)
  }

  /** Returns the real path, or throws why nothing may be read there. */
  permit(path: string, owner: Owner): string {
    const why = whyNoFile(path) ?? whyNotOnShare(path, this.site.context)
    if (why !== undefined) throw new Error(why)
    const real = realPathOf(path)
    if (this.policy().whyHidden(real) !== undefined || PRIVATE.test(real))
      throw new Error('it leads to a file that may hold a secret.')
    if (owner === 'user' || this.isInProject(real)) return real
    const { workspace, settings } = this.site.context
    if ([workspace, ...settings.allowedRoots].some((root) => isWithin(realPathOrSelf(root), real))) return real
    throw new Error(
      `it leads out of the project. Copy it in, or add its folder to allowedRoots in ${settingsPlace(this.site.context)}.`,
    )
  }

  isInProject(real: string): boolean {
    return withOriginal(this.project, this.project.top).some((top) => isWithin(top, real))
  }

  /** A project can reach above the folders that a child may read, and only its documents are for every child. */
  private permitData(real: string): void {
    if (this.site.onlyMarkdown) throw new Error('it is not Markdown, so the child must read it with its own tools.')
    if (this.policy().read(real).why === undefined) return
    const fix = `Add its folder to allowedRoots in ${settingsPlace(this.site.context)}.`
    throw new Error(`it is not Markdown, and lies outside the folders that the child may read. ${fix}`)
  }
}
