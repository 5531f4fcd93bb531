// How much of a model's context an image or a PDF takes.

import { inflateSync } from 'node:zlib'
import type { Attachment } from '../../../../runtime/contract/attachment.ts'
import { orElse } from '../../../../runtime/util/shortage.ts'

/** APIs scale a large image down to about this, and show a PDF's page as an image and its text. */
const TOKENS_PER_PAGE = 1600
/** For a PDF whose pages cannot be counted, such as an encrypted one. */
const BYTES_PER_PAGE = 100_000
const MAX_OBJECT_STREAM_BYTES = 4 * 1024 * 1024
/** A small file can unpack to gigabytes, and every child waits meanwhile. */
const MAX_INFLATED_BYTES = 32 * 1024 * 1024

export const isPdf = ({ mediaType }: { mediaType: string }): boolean => mediaType === 'application/pdf'

const pageCounts = new WeakMap<Attachment, number>()

export function tokensOfFile(file: Attachment): number {
  if (!isPdf(file)) return TOKENS_PER_PAGE
  const pages = pageCounts.get(file) ?? pagesOf(Buffer.from(file.data, 'base64'))
  pageCounts.set(file, pages)
  return TOKENS_PER_PAGE * pages
}

function pagesOf(pdf: Buffer): number {
  const text = pdf.toString('latin1')
  let pages = countPages(text)
  let bytesLeft = MAX_INFLATED_BYTES
  // Most programs pack the page objects into compressed streams.
  for (const { index, 0: header } of text.matchAll(/\/ObjStm\b.{0,500}?stream\r?\n/gs)) {
    const objects = inflated(pdf.subarray(index + header.length))
    pages += countPages(objects ?? '')
    bytesLeft -= objects?.length ?? MAX_OBJECT_STREAM_BYTES
    if (bytesLeft <= 0) break
  }
  return pages || Math.ceil(pdf.length / BYTES_PER_PAGE)
}

function countPages(text: string): number {
  return text.match(/\/Type\s*\/Page\b/g)?.length ?? 0
}

function inflated(stream: Buffer): string | undefined {
  return orElse(undefined, () => inflateSync(stream, { maxOutputLength: MAX_OBJECT_STREAM_BYTES }).toString('latin1'))
}
