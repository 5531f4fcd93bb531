import { errnoOf, Refusal } from '../runtime/contract/errors.ts'
import type { Sandboxes } from '../runtime/contract/sandbox.ts'
import { withFile } from './in-process/workspace/files.ts'
import { policyOf } from './policy.ts'

export const readAttachment: Sandboxes['read'] = async ({ path: asked, maxBytes, anywhere, ...scope }) => {
  const policy = policyOf(scope)
  const { path, why: whyNotRead } = policy.read(asked)
  const why = anywhere ? policy.whyHidden(path) : whyNotRead
  if (why !== undefined) throw new Refusal('UNAUTHORIZED', why)
  try {
    return await withFile(path, async (file, { size }) => {
      if (size <= maxBytes) return { path, bytes: await file.readFile() }
      throw new Refusal('LIMIT_EXCEEDED', `it is over ${maxBytes / 2 ** 20} MB. Attach a smaller one, or a part of it.`)
    })
  } catch (error) {
    if (errnoOf(error) !== 'ENOENT' && errnoOf(error) !== 'ENOTDIR') throw error
    throw new Refusal('INVALID_ARGUMENT', `there is no ${path}. Give an absolute path, or one from ${scope.cwd}.`)
  }
}
