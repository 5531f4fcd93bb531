// How much of a model's context an image or a PDF takes.

import { inflateSync } from 'node:zlib'
import type { Attachment } from '../../../runtime/contract/attachment.ts'

/** APIs scale a large image down to about this, and show a PDF's page as an image and its text. */
const TOKENS_PER_PAGE = 1600
/** For a PDF whose pages cannot be counted, such as an encrypted one. */
const BYTES_PER_PAGE = 100_000
const MAX_OBJECT_STREAM_BYTES = 4 * 1024 * 1024

export const isPdf = ({ mediaType }: { mediaType: string }): boolean => mediaType === 'application/pdf'

export function tokensOfFile(file: Attachment): number {
  return TOKENS_PER_PAGE * (isPdf(file) ? pagesOf(Buffer.from(file.data, 'base64')) : 1)
}

function pagesOf(pdf: Buffer): number {
  const text = pdf.toString('latin1')
  // Most programs pack the page objects into compressed streams.
  const packed = [...text.matchAll(/\/ObjStm\b.{0,500}?stream\r?\n/gs)]
  const pages = packed.reduce(
    (sum, { index, 0: header }) => sum + countPages(inflated(pdf.subarray(index + header.length))),
    countPages(text),
  )
  return pages || Math.ceil(pdf.length / BYTES_PER_PAGE)
}

function countPages(text: string): number {
  return text.match(/\/Type\s*\/Page\b/g)?.length ?? 0
}

function inflated(stream: Buffer): string {
  try {
    return inflateSync(stream, { maxOutputLength: MAX_OBJECT_STREAM_BYTES }).toString('latin1')
  } catch {
    return ''
  }
}
