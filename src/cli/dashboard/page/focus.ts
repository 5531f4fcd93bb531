// Buttons come and go as agents change state. A browser drops the focus of one that goes, and the keys stop working.

import { IN_HOST } from './place.ts'
import { storage } from './storage.ts'

/** In a host the keys belong to its own message box, until the person comes here. */
const mayFocus = (): boolean => !IN_HOST || document.hasFocus()
const focusOn = (id: string): void => document.getElementById(id)?.focus({ preventScroll: true })

/** The id of what takes over from `element`: the box of its form or pane, or else the tree. */
function heirOf(element: Element): string {
  return element.closest('.composer') ? 'message' : element.closest('#panel') ? 'panel' : 'tree'
}

export function keepFocus(): void {
  let last: { element: Element; heir: string } | undefined
  addEventListener('focusin', ({ target }) => {
    if (!(target instanceof Element)) return
    last = { element: target, heir: heirOf(target) }
    storage.setItem('focus', last.heir)
  })
  // A click on plain text takes the focus away on purpose.
  addEventListener('pointerdown', ({ target }) => {
    if (!(target instanceof Node && last?.element.contains(target))) last = undefined
  })
  new MutationObserver(() => {
    if (!last || last.element.isConnected || document.activeElement !== document.body || !mayFocus()) return
    focusOn(document.getElementById(last.heir) ? last.heir : 'tree')
  }).observe(document.body, { childList: true, subtree: true })
}

/** Puts the focus where it was before a reload. */
export function restoreFocus(): void {
  if (IN_HOST) return
  const element = document.getElementById(storage.getItem('focus') ?? '') ?? document.getElementById('tree')
  element?.focus()
  if (element instanceof HTMLTextAreaElement) element.selectionStart = element.value.length
}
