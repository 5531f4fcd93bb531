import type { VNode } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { RequestError, refresh } from './client.ts'

const NO_REPLY = 'The server of this page does not answer, so this may not have been done. It is safe to try again.'

const recoveries = new EventTarget()

/** Clears the problem of every action, since its cause may be the one that has just gone. */
export function announceRecovery(): void {
  recoveries.dispatchEvent(new Event('recovery'))
}

/** Something that the person asks for, one request at a time. */
export interface Action {
  busy: boolean
  /** Why the last request failed. */
  problem: VNode | false
  run: (request: () => Promise<unknown>) => void
  clear: () => void
}

export function useAction(): Action {
  const [busy, setBusy] = useState(false)
  const [problem, setProblem] = useState('')
  const clear = (): void => setProblem('')
  useEffect(() => {
    recoveries.addEventListener('recovery', clear)
    return () => recoveries.removeEventListener('recovery', clear)
  }, [])
  return {
    busy,
    problem: problem !== '' && (
      <p class="problem" role="alert">
        {problem}
      </p>
    ),
    run(request) {
      if (busy) return
      setBusy(true)
      clear()
      void request()
        .catch((error: unknown) => setProblem(error instanceof RequestError ? error.message : NO_REPLY))
        .finally(() => {
          setBusy(false)
          refresh()
        })
    },
    clear,
  }
}

/** Ignores the second click of a double click, which may land on the button that has taken the first one's place. */
export function singly(handle: () => void): (event: MouseEvent) => void {
  return ({ detail }) => {
    if (detail < 2) handle()
  }
}
