// How far a workflow's run has come.

import type { RunSummary } from './notice.ts'

/** `unfinished` steps were queued or running when the run ended. */
export const STEP_STATES = ['done', 'reused', 'failed', 'running', 'queued', 'unfinished'] as const
export type StepState = (typeof STEP_STATES)[number]

/** Of the calls that a child answers. */
export type StepCounts = Record<StepState, number>

export interface PhaseProgress extends StepCounts {
  /** The script's text. It is empty for the steps that are in no phase. */
  title: string
}

export interface RunProgress {
  steps: StepCounts
  /** In order. Of very many, only some are here, and `more_phases` counts the rest. */
  phases: PhaseProgress[]
  more_phases?: number
  /** The one that the script entered last. */
  phase?: string
  /** What the script logged last. */
  last_line?: string
}

/** With its failures so far. */
export interface RunReport extends RunProgress {
  summary: RunSummary
}

export function totalOf(counts: StepCounts): number {
  return STEP_STATES.reduce((sum, state) => sum + counts[state], 0)
}

/** As in "40 done, 1 failed, 16 running". */
export function describeSteps(counts: StepCounts): string {
  return STEP_STATES.flatMap((state) => (counts[state] > 0 ? `${counts[state]} ${state}` : [])).join(', ') || 'none'
}

/** Those with steps at work or queued, or else the one that the script is in. */
export function currentPhases({ phases, phase }: RunProgress): PhaseProgress[] {
  const busy = phases.filter(({ running, queued }) => running + queued > 0)
  return busy.length > 0 ? busy : phases.filter(({ title }) => title === phase)
}
