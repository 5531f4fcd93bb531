import * as z from 'zod'

export const MAX_ATTACHMENT_BYTES = 20 * 1024 * 1024

/** An image or a PDF for a model to look at. The log holds its bytes, since the file may change or go. */
export const attachment = z.object({
  /** A real path. */
  path: z.string(),
  mediaType: z.enum(['image/png', 'image/jpeg', 'image/gif', 'image/webp', 'application/pdf']),
  /** Base64. */
  data: z.string(),
})
export type Attachment = z.infer<typeof attachment>

const SIGNATURES: Record<Attachment['mediaType'], RegExp> = {
  'image/png': /^\x89PNG\r\n/,
  'image/jpeg': /^\xff\xd8\xff/,
  'image/gif': /^GIF8[79]a/,
  'image/webp': /^RIFF.{4}WEBP/s,
  'application/pdf': /^%PDF-\d/,
}

/** By content, since APIs refuse an image whose declared type is wrong, and file names often are. */
export function mediaTypeOf(bytes: Buffer): Attachment['mediaType'] | undefined {
  const start = bytes.toString('latin1', 0, 12)
  return attachment.shape.mediaType.options.find((type) => SIGNATURES[type].test(start))
}
