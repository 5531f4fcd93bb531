import { errnoOf, Refusal } from '../runtime/contract/errors.ts'
import type { Sandboxes } from '../runtime/contract/sandbox.ts'
import { whyNoFile } from '../runtime/util/path-spellings.ts'
import { withFile } from './in-process/workspace/files.ts'
import { spelled } from './in-process/workspace/look-alikes.ts'
import { meantPath } from './in-process/workspace/meant-path.ts'
import { type Policy, policyOf } from './policy.ts'

/** A blank, a NUL, an address on the web, or the content itself. */
const NO_PATH = /^\s*$|\0|^https?:\/\/|^data:\w+\//i

export const readAttachment: Sandboxes['read'] = async ({ path: asked, maxBytes, anywhere, ...scope }) => {
  if (NO_PATH.test(asked))
    throw new Refusal('INVALID_ARGUMENT', 'it is not a path. Give that of a file on this machine.')
  const policy = policyOf(scope)
  const read: Policy['read'] = (written) => {
    const verdict = policy.read(written)
    if (!anywhere || verdict.isUntouchable) return verdict
    return { path: verdict.path, why: whyNoFile(verdict.path) ?? policy.whyHidden(verdict.path) }
  }
  const { path, why } = read(meantPath({ read, nameOf: spelled }, asked))
  if (why !== undefined) throw new Refusal('UNAUTHORIZED', why)
  try {
    return await withFile(path, async (file, { size }) => {
      if (size <= maxBytes) return { path, bytes: await file.readFile() }
      throw new Refusal('LIMIT_EXCEEDED', `it is over ${maxBytes / 2 ** 20} MB. Attach a smaller one, or a part of it.`)
    })
  } catch (error) {
    const errno = errnoOf(error)
    if (errno === 'EACCES' || errno === 'EPERM')
      throw new Refusal('INVALID_ARGUMENT', 'the operating system denies access to it. Attach a copy from elsewhere.')
    if (errno === 'EBUSY')
      throw new Refusal('INVALID_ARGUMENT', 'another program has it open, and keeps others out. Close it there.')
    if (errno !== 'ENOENT' && errno !== 'ENOTDIR') throw error
    throw new Refusal('INVALID_ARGUMENT', `there is no ${path}. Give an absolute path, or one from ${scope.cwd}.`)
  }
}
