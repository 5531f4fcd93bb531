// Claude Code guards a missing name with an empty file, which programs in that folder fail to parse, and which its
// commands see as a device that git cannot add. It guards our placeholders as they are, so we make those first.

import { join } from 'node:path'
import type { Launch } from '../../runtime/contract/provider.ts'
import { excludeFromGit, repositoryAround } from '../in-process/shell/git-exclude.ts'
import { holdPlaceholders } from '../in-process/shell/placeholders.ts'
import type { Policy } from '../policy.ts'

/** The placeholders of one turn's commands, by the id of each call. */
export class Placeholders {
  private readonly held = new Map<string, Promise<() => Promise<void>>>()

  constructor(
    private readonly launch: Launch,
    private readonly policy: Policy,
    private readonly paths: string[],
  ) {}

  async hold(id: string): Promise<void> {
    const holding = this.held.get(id) ?? this.make()
    this.held.set(id, holding)
    await holding
  }

  async release(id: string): Promise<void> {
    const holding = this.held.get(id)
    this.held.delete(id)
    const release = await holding?.catch(() => {})
    await release?.()
  }

  async releaseAll(): Promise<void> {
    await Promise.all([...this.held.keys()].map((id) => this.release(id)))
  }

  private async make(): Promise<() => Promise<void>> {
    const { descriptor, context } = this.launch
    const { writeRoots = [], gitDirectory } = this.policy
    const release = await holdPlaceholders(writeRoots, this.paths, context)
    // In a worktree it also guards names of its own in `.claude`.
    const repository = gitDirectory === undefined ? undefined : repositoryAround(descriptor.cwd)
    const folders = [descriptor.cwd, repository?.top ?? descriptor.cwd]
    const include =
      repository &&
      excludeFromGit(
        repository,
        folders.map((folder) => join(folder, '.claude')),
      )
    return () => {
      include?.()
      return release()
    }
  }
}
