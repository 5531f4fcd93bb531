// Fits the page into a host: its theme, its room, its way to open a link, and whether the page is in sight.

import type { McpUiHostContext } from '@modelcontextprotocol/ext-apps'
import { refresh } from '../client.ts'
import { ask, host, tell, update } from './bridge.ts'

const INLINE_PX = 600
/** For a frame that is not laid out yet. A host may never show one that asks for no height. */
const LINE_PX = 38

const COLOURS = {
  '--page': '--color-background-primary',
  '--ink': '--color-text-primary',
  '--muted': '--color-text-secondary',
} as const

let asked: number | undefined

/** The agents fill whatever frame they get. A host's `height` is no limit: the Inspector's is what we last asked for. */
function askForHeight(): void {
  const { displayMode, containerDimensions: room } = host.context
  const most = (room && 'maxHeight' in room && room.maxHeight) || Infinity
  const hasBoard = document.querySelector<HTMLElement>('.board')?.offsetParent
  const wanted = Math.min(hasBoard ? INLINE_PX : document.body.offsetHeight || LINE_PX, INLINE_PX, most)
  const height = displayMode === 'fullscreen' ? undefined : wanted
  // Claude has been reported to measure the document, whatever it is told.
  document.documentElement.style.height = hasBoard && height ? `${height}px` : ''
  if (height !== undefined && height !== asked) tell('ui/notifications/size-changed', { height })
  asked = height
}

export function applyContext({ theme, styles, displayMode, safeAreaInsets }: McpUiHostContext): void {
  const { style, classList } = document.documentElement
  style.colorScheme = theme ?? ''
  for (const [ours, theirs] of Object.entries(COLOURS)) style.setProperty(ours, styles?.variables?.[theirs] ?? '')
  classList.toggle('fullscreen', displayMode === 'fullscreen')
  const { top = 0, right = 0, bottom = 0, left = 0 } = safeAreaInsets ?? {}
  document.body.style.padding = `${top}px ${right}px ${bottom}px ${left}px`
  askForHeight()
}

export function watchFrame(): void {
  const { body } = document
  new ResizeObserver(askForHeight).observe(body)
  new MutationObserver(askForHeight).observe(body, { childList: true })
  new IntersectionObserver((entries) => {
    update({ isOnScreen: entries.at(-1)?.isIntersecting })
    refresh()
  }).observe(body)
}

/** The sandbox lets the page open nothing by itself. Returns the function that ends this. */
export function openLinksByHost(onRefused: (url: string) => void): () => void {
  function open(event: MouseEvent): void {
    const url = event.target instanceof Element ? event.target.closest('a')?.href : undefined
    if (!url) return
    event.preventDefault()
    ask<{ isError?: boolean }>('ui/open-link', { url }).then(
      ({ isError }) => isError && onRefused(url),
      () => onRefused(url),
    )
  }
  addEventListener('click', open)
  return () => removeEventListener('click', open)
}
