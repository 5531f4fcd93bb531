// Yarn's Plug'n'Play has no node_modules: a generated file says where each package's archive is.

import { join, posix } from 'node:path'
import { nameIn } from '../util/paths.ts'
import { copyFolder } from './copy.ts'
import { editText, entryAt, isRealFolder, makeWayTo } from './files.ts'
import { copyFiles } from './included.ts'
import { attempt, type Job, quoted } from './job.ts'
import { moved } from './moves.ts'

const MAPS = ['.pnp.cjs', '.pnp.data.json']

export async function providePlugAndPlay(job: Job): Promise<void> {
  const { source, path, provided } = job
  const projects = [...job.untracked, ...job.tracked]
    .filter((name) => posix.basename(name) === '.pnp.cjs')
    .map((name) => posix.dirname(name))
  for (const project of new Set(projects.filter((name) => isRealFolder(join(path, name))))) {
    const lacking = (...names: string[]): string[] =>
      names
        .map((name) => posix.join(project, name))
        .filter((name) => entryAt(join(source, name)) && !entryAt(join(path, name)))
    await attempt(
      job,
      { what: `Yarn's packages for ${quoted(project)}`, fix: 'Run "yarn install" there.' },
      async () => {
        const maps = lacking(...MAPS)
        await copyFiles(job, [...maps, ...lacking('.pnp.loader.mjs', '.yarn/install-state.gz')])
        for (const name of lacking('.yarn/cache', '.yarn/unplugged')) {
          await copyFolder(job, join(source, name), await makeWayTo(path, name))
          provided.push(name)
        }
        // The way to the user's cache, which Yarn only reads, is relative.
        const relocate = (_: string, key: string, way: string): string => {
          const original = join(source, project, way)
          return `${key}${nameIn(join(path, project), moved(job.record.moves, original) ?? original)}/`
        }
        for (const name of maps) {
          await editText(job, join(path, name), (text) =>
            text.replace(/("packageLocation": ")(\.\.\/[^"]*)/g, relocate),
          )
        }
      },
    )
  }
}
