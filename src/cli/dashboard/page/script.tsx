// A run's script and arguments, as plain text.

import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { ItemOf } from './arrange.ts'
import { formatExact } from './format.ts'
import { Text } from './text.tsx'

const FIRST_LINES = 1000

/** Its lines are numbered, since a throw names one. */
export function RunSource({ run: { name, script, args } }: { run: ItemOf<'run'> }): VNode {
  const [most, setMost] = useState(FIRST_LINES)
  const lines = script.split(/\r?\n/)
  return (
    <>
      {name !== undefined && (
        <p class="muted">
          Saved as <bdi class="code">{name}</bdi>
        </p>
      )}
      <ol class="script code">
        {lines.slice(0, most).map((line) => (
          <li>
            <Text text={line} />
          </li>
        ))}
      </ol>
      {lines.length > most && (
        <button type="button" class="link" onClick={() => setMost(most * 8)}>
          Show more ({formatExact(lines.length - most)} lines left)
        </button>
      )}
      {args !== undefined && (
        <section class="part" aria-label="Arguments">
          <h3>Arguments</h3>
          <Text text={args} className="code boxed" />
        </section>
      )}
    </>
  )
}
