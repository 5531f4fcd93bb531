// Turns what a server sent into text for a model. It loads large libraries, so import it on first use.

import { runInNewContext } from 'node:vm'
import { legacyHookDecode, normalizeEncoding } from '@exodus/bytes/encoding.js'
import { convert, type SelectorDefinition } from 'html-to-text'
import type { Download } from './download.ts'

/** The conversion blocks every child of this runtime, and some markup takes time by the square of its size. */
const CONVERSION_MS = 3000

const IN_HEADER = /charset\s*=\s*"?([\w.:-]+)/i
const IN_DOCUMENT = /<meta\b[^>]*charset\s*=\s*["']?([\w.:-]+)|^<\?xml[^>]*encoding=["']([\w.:-]+)/i
const BASE = /<base\s[^<>]*href\s*=\s*["']?([^"'\s>]+)/i

/** Nothing if it is not text. */
export function textOf({ url, contentType, bytes }: Download): string | undefined {
  const start = bytes.toString('latin1', 0, 4096)
  const isHtml = contentType
    ? /^(text\/html|application\/xhtml\+xml)/i.test(contentType)
    : /^\s*<(!doctype html|html)/i.test(start)
  const inDocument = isHtml || /xml/i.test(contentType) ? IN_DOCUMENT.exec(start)?.slice(1).join('') : undefined
  // A document whose own label can be read as ASCII is not UTF-16, whatever that label says.
  const labels = [IN_HEADER.exec(contentType)?.[1], inDocument?.replace(/^utf-16.*/i, 'utf-8')]
  const text = legacyHookDecode(bytes, labels.find((label) => label && normalizeEncoding(label)) ?? 'utf-8')
  if (text.includes('\0')) return undefined
  if (!isHtml) return text
  const base = BASE.exec(start)?.[1] ?? ''
  return readable(text, URL.canParse(base, url.href) ? new URL(base, url) : url)
}

function readable(html: string, base: URL): string {
  const absolute = (path: string): string =>
    URL.canParse(path, base.href) && !/^(data|javascript):/i.test(path) ? new URL(path, base).href : ''
  const selectors: SelectorDefinition[] = [
    { selector: 'a', options: { pathRewrite: absolute, hideLinkHrefIfSameAsText: true } },
    { selector: 'img', options: { pathRewrite: absolute } },
    ...['svg', 'template'].map((selector) => ({ selector, format: 'skip' })),
    ...[1, 2, 3, 4, 5, 6].map((level) => ({ selector: `h${level}`, options: { uppercase: false } })),
    ...['tr', 'dt', 'dd'].map((selector) => ({
      selector,
      format: 'block',
      options: { leadingLineBreaks: 1, trailingLineBreaks: 1 },
    })),
    ...['td', 'th'].map((selector) => ({ selector, format: 'inlineSurround', options: { prefix: '', suffix: ' | ' } })),
  ]
  let text = html
  const run = (): void => void (text = convert(html, { wordwrap: false, selectors }))
  try {
    // Only for its time limit: no code of the page runs.
    runInNewContext('run()', { run }, { timeout: CONVERSION_MS })
  } catch {
    return `[This page is too large or too deeply nested to convert, so here is its HTML.]\n${html}`
  }
  return text
}
