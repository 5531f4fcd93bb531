import type { Attachment } from '../../../runtime/contract/attachment.ts'
import type { ModelChoice } from './choice.ts'

/** Why this model cannot be shown this image or PDF, as a clause. */
export async function whyNoFile(_file: Attachment, { name }: ModelChoice): Promise<string | undefined> {
  return `${name} takes only text`
}
