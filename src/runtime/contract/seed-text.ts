import { quote } from '../util/text.ts'
import type { Entry } from './events.ts'

function passagesOf(entry: Entry): [heading: string, text: string][] {
  if (entry.type === 'tool-result') return [[`${entry.isError ? 'Error' : 'Result'} of ${entry.id}`, entry.text]]
  if (entry.type !== 'assistant') return [['User', entry.type === 'compacted' ? entry.summary : entry.text]]
  return entry.parts.map((part) =>
    part.type === 'tool-call' ? [`Call ${part.id} to ${part.name}`, part.input] : ['Assistant', part.text],
  )
}

/** A seed for a program that takes nothing but prompts. All is quoted, so that no result can pass for the user's words. */
export function seedText(entries: readonly Entry[]): string {
  const passages = entries.flatMap((entry) => [
    ...passagesOf(entry).map(([heading, text]) => `${heading}:\n${quote(text)}`),
    ...('files' in entry && entry.files?.length ? ['(Its images or PDFs are not shown here.)'] : []),
  ])
  return ['The conversation so far:', ...passages, 'End of the conversation so far.'].join('\n\n')
}
