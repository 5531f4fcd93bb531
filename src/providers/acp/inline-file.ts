import { type Attachment, attachment } from '../../runtime/contract/attachment.ts'

/** An image or a PDF from a program's own history. Empty for any other kind of file. */
export function inlineFile(name: string, mediaType: string | undefined, data: string | undefined): Attachment[] {
  const file = attachment.safeParse({ path: name, mediaType, data }).data
  return file ? [file] : []
}
