// doctor's findings, with what needs mending first.

import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { CheckStatus, Finding } from '../../../doctor/check.ts'
import { useAction } from '../action.tsx'
import { asRequestError, call } from '../client.ts'
import { formatCount } from '../format.ts'

const TONES: Partial<Record<CheckStatus, string>> = { ok: 'completed', warning: 'aborted', failure: 'failed' }

export interface Checkup {
  findings?: Finding[]
  busy: boolean
  problem?: string
  run: () => void
}

export function useCheckup(): Checkup {
  const [found, setFound] = useState<Pick<Checkup, 'findings' | 'problem'>>({})
  const action = useAction()
  const findings = async (): Promise<Finding[]> => (await call('doctor', {})) ?? findings()
  const check = (): Promise<void> =>
    findings().then(
      (all) => setFound({ findings: all }),
      (error) => setFound({ problem: asRequestError(error).message }),
    )
  return { ...found, busy: action.busy, run: () => action.run(check) }
}

function List({ findings }: { findings: Finding[] }): VNode {
  return (
    <ul>
      {findings.map(({ check, status, message }) => (
        <li key={check} class={TONES[status]}>
          <span class="dot" />
          <h3>
            {check} <span class="state">{status}</span>
          </h3>
          <p class="text">{message}</p>
        </li>
      ))}
    </ul>
  )
}

export function Findings({ findings, busy, problem, run, close }: Checkup & { close: () => void }): VNode {
  const having = (wanted: CheckStatus): Finding[] => findings?.filter(({ status }) => status === wanted) ?? []
  const [failures, warnings] = [having('failure'), having('warning')]
  const rest = findings?.filter(({ status }) => status !== 'failure' && status !== 'warning') ?? []
  const counts = `${formatCount(failures.length, 'failure')}, ${formatCount(warnings.length, 'warning')}`
  return (
    <section class="findings" aria-label="Setup">
      <div class="title">
        <h2>Setup</h2>
        <span class="state" role="status">
          {busy ? 'Checking…' : findings && counts}
        </span>
        <button type="button" aria-disabled={busy} onClick={run}>
          Check again
        </button>
        <button type="button" onClick={close}>
          Close
        </button>
      </div>
      {problem && <p class="problem">{problem}</p>}
      <List findings={[...failures, ...warnings]} />
      {rest.length > 0 && (
        <details>
          <summary>{formatCount(rest.length, 'other check')}</summary>
          <List findings={rest} />
        </details>
      )}
    </section>
  )
}
