// Scales down an image that the strictest API would refuse, as a Retina screenshot often is. Models see no more than
// a few million pixels of any image.

import type { Attachment } from './attachment.ts'
import { messageOf } from './errors.ts'

/** Anthropic's limits. The size is that of the base64. */
export const MAX_IMAGE = { chars: 5 * 1024 * 1024, side: 8000 }
const SCALED_PIXELS = 4_000_000

/** Only of a PNG. An image that is very long and yet few bytes is nearly always a screenshot. */
export function longestSideOf({ mediaType, data }: { mediaType: string; data: string }): number {
  const header = Buffer.from(data.slice(0, 32), 'base64')
  return mediaType === 'image/png' && header.length === 24
    ? Math.max(header.readUInt32BE(16), header.readUInt32BE(20))
    : 0
}

/** The file as it is logged. `remark` is a line for the model, present if the image was too large. */
export async function scaledDown(file: Attachment): Promise<{ file: Attachment; remark?: string }> {
  const isLarge = file.data.length > MAX_IMAGE.chars || longestSideOf(file) > MAX_IMAGE.side
  if (file.mediaType === 'application/pdf' || !isLarge) return { file }
  const { scaleImage } = await import('../util/scale-image.ts')
  const name = JSON.stringify(file.path)
  return scaleImage(Buffer.from(file.data, 'base64'), { pixels: SCALED_PIXELS, side: MAX_IMAGE.side }).then(
    ({ jpeg, from, to }) => ({
      file: { ...file, mediaType: 'image/jpeg', data: Buffer.from(jpeg).toString('base64') },
      remark: `[${name} has ${from} pixels, and is shown as a JPEG of ${to}.]`,
    }),
    // Some models take it as it is, and the others refuse it by name.
    (error) => ({ file, remark: `[${name} could not be scaled down, and may be damaged: ${messageOf(error)}]` }),
  )
}
