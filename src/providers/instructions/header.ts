import type { Fields } from '../../runtime/util/front-matter.ts'

/** A rule or a skill need not have a header. Throws the cause if it has one that cannot be read. */
export async function splitHeader(text: string): Promise<{ fields: Fields; body: string }> {
  if (!/^-{3,}[ \t]*\n/.test(text.trimStart())) return { fields: new Map(), body: text }
  return (await import('../../runtime/util/front-matter.ts')).readMarkdown(text)
}

export function isTrue(value: unknown): boolean {
  return /^(true|yes|on)$/i.test(String(value).trim())
}
