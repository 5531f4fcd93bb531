// Draws a text of any length.

import type { VNode } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { head } from '../../../runtime/util/text.ts'
import { formatExact } from './format.ts'
import { Markdown } from './markdown.tsx'

/** Laying out megabytes of text takes seconds, so the rest is shown on request. */
const FIRST_CHARS = 8000
const GROWTH = 8

/** About `chars` of it, up to the end of a line, or failing that of a word. A short rest is not worth a click. */
function beginningOf(text: string, chars: number): string {
  if (text.length <= chars * 1.5) return text
  const ends = ['\n', ' '].map((mark) => text.lastIndexOf(mark, chars))
  return head(text, ends.find((end) => end > chars / 2) ?? chars)
}

interface Props {
  text: string
  className?: string
  markdown?: boolean
  /** It is shown whole, and stays so once it has stopped growing. */
  isGrowing?: boolean
}

export function Text({ text, className = '', markdown, isGrowing }: Props): VNode {
  const [chars, setChars] = useState(isGrowing ? Infinity : FIRST_CHARS)
  const button = useRef<HTMLButtonElement>(null)
  const shown = beginningOf(text, chars)
  const left = text.length - shown.length
  useLayoutEffect(() => {
    if (chars === FIRST_CHARS && button.current === document.activeElement)
      button.current?.scrollIntoView({ block: 'nearest' })
  }, [chars])
  return (
    <div class={`text ${className}`}>
      {markdown ? <Markdown text={shown} /> : shown}
      {/* One button for both, so that it keeps the focus. */}
      {!isGrowing && beginningOf(text, FIRST_CHARS) !== text && (
        <button
          ref={button}
          type="button"
          class="link more"
          onClick={() => setChars(left > 0 ? chars * GROWTH : FIRST_CHARS)}
        >
          {left > 0 ? `Show more (${formatExact(left)} characters left)` : 'Show less'}
        </button>
      )}
    </div>
  )
}
