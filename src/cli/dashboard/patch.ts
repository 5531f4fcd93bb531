// Gives the page a diff's files with the patches of the small ones, and any patch page by page.

import type { Service } from '../../runtime/contract/api.ts'
import type { ChangedFile } from '../../runtime/contract/events.ts'
import { patchesByPath } from '../../runtime/git/patch.ts'
import { head } from '../../runtime/util/text.ts'

/** Far more than is sent on, so that the small files behind a lockfile are among it. */
const READ_CHARS = 4_000_000
const PAGE_CHARS = 500_000
const SMALL_PATCH_CHARS = 50_000

export type ShownFile = ChangedFile & {
  /** Names it to `readPatch`. A path would come back with its control characters spelled out. */
  key: string
  /** Absent if it must be asked for. */
  patch?: string
}

export interface ShownDiff {
  files: ShownFile[]
  /** The start of the whole diff, and whether there is more. */
  text: string
  cut: boolean
}

/** The page gets every CRLF as LF, which would hide a change of line endings. */
function withVisibleEndings(patch: string): string {
  return patch.replaceAll(/\r(?=\n|$)/g, '␍')
}

/** A runtime of release 0.1.0 lists no files, so they are counted from what there is of the patch. */
function countedFiles(patches: Map<string, string>): ChangedFile[] {
  return [...patches].map(([path, patch]) => {
    const lines = patch.split('\n@@').slice(1).join().split('\n')
    const count = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length
    return { path, status: 'modified', lines: { added: count('+'), deleted: count('-') } }
  })
}

/** As many of them as fit in a page. */
function smallOnesOf(patches: Map<string, string>): Map<string, string> {
  let total = 0
  const small = [...patches].filter(([, patch]) => patch.length <= SMALL_PATCH_CHARS)
  return new Map(small.filter(([, patch]) => (total += patch.length) <= PAGE_CHARS))
}

export async function readDiff(service: Pick<Service, 'read'>, agentId: string): Promise<ShownDiff> {
  const { text, length, files } = await service.read({ agentId, view: 'diff', offset: 0, limit: READ_CHARS })
  const patches = patchesByPath(text)
  // The last one may be cut.
  if (files && text.length < length) patches.delete([...patches.keys()].at(-1) ?? '')
  // A runtime that lists no files cannot be asked for one either.
  const sent = files ? smallOnesOf(patches) : patches
  const shown = (files ?? countedFiles(patches)).map((file): ShownFile => {
    const patch = sent.get(file.path)
    return { ...file, key: Buffer.from(file.path).toString('base64'), patch: patch && withVisibleEndings(patch) }
  })
  return { files: shown, text: head(text, PAGE_CHARS), cut: length > PAGE_CHARS }
}

/** `next` is the offset of the following page, if there is one. */
export async function readPatch(
  service: Pick<Service, 'read'>,
  { agentId, key, offset }: { agentId: string; key: string; offset: number },
): Promise<{ text: string; next?: number }> {
  const path = Buffer.from(key, 'base64').toString()
  const { text, length } = await service.read({ agentId, view: 'diff', path, offset, limit: PAGE_CHARS })
  if (offset + text.length === length) return { text: withVisibleEndings(text) }
  const lines = text.slice(0, text.lastIndexOf('\n') + 1) || text
  return { text: withVisibleEndings(lines), next: offset + lines.length }
}
