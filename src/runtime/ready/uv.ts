// `uv run` builds the project again unless the times that it recorded are those of the project's files, which a
// checkout has just written. That build needs packages from the network, which a sandbox does not have.

import { lstatSync } from 'node:fs'
import { join } from 'node:path'
import * as z from 'zod'
import { editText, orUndefined, readText } from './files.ts'
import type { Job } from './job.ts'

/** What uv watches, unless the project names other files. */
const MANIFESTS = ['pyproject.toml', 'setup.py', 'setup.cfg']
const BILLION = 1_000_000_000n

const time = z.object({ secs_since_epoch: z.number(), nanos_since_epoch: z.number() })
const record = z.looseObject({ timestamp: time, directories: z.record(z.string(), z.unknown()).optional() })

function timeOf(nanoseconds: bigint): z.infer<typeof time> {
  return { secs_since_epoch: Number(nanoseconds / BILLION), nanos_since_epoch: Number(nanoseconds % BILLION) }
}

function statsOf(path: string): { ctimeNs: bigint; birthtimeNs: bigint } | undefined {
  return orUndefined(() => lstatSync(path, { bigint: true }))
}

function lastChangeIn(project: string): z.infer<typeof time> {
  const times = MANIFESTS.map((name) => statsOf(join(project, name))?.ctimeNs ?? 0n)
  return timeOf(times.reduce((a, b) => (a > b ? a : b)))
}

/** If the install that `distInfo` describes was up to date for the project at `from`, it is so for the same one at `to`. */
export async function keepUpToDate(
  job: Job,
  distInfo: string,
  { from, to }: { from: string; to: string },
): Promise<void> {
  const read = async (file: string): Promise<string | undefined> =>
    (await readText(job, file))?.replaceAll('\r\n', '\n')
  for (const name of MANIFESTS) if ((await read(join(from, name))) !== (await read(join(to, name)))) return
  await editText(job, join(distInfo, 'uv_cache.json'), (text) => {
    const known = orUndefined(() => record.parse(JSON.parse(text)))
    if (!known || JSON.stringify(known.timestamp) !== JSON.stringify(lastChangeIn(from))) return text
    const src = statsOf(join(to, 'src'))
    if (src && known.directories?.src) known.directories.src = timeOf(src.birthtimeNs)
    return JSON.stringify({ ...known, timestamp: lastChangeIn(to) })
  })
}
