// Stands in for the models of a job's four children.

import type { Call } from '../contract/back-end.ts'
import type { Reply, Script } from '../support/scripted-model.ts'
import { reviewOf } from './host.ts'
import type { Edit, Job } from './job.ts'

/** How a provider's model runs a command and changes lines. */
export interface Hands {
  shell(command: string): Call
  edit(edit: Edit): Call[]
}

export const LOOP_HANDS: Hands = {
  shell: (command) => ({ name: 'shell', input: { command } }),
  edit: ({ path, from, to }) => [{ name: 'edit_file', input: { path, old_text: from, new_text: to } }],
}

/** `expects` must be in the call's result. */
type Step = { call: Call; expects?: string } | { answer: string; next?: string }

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`

function stepsOf({ check, first, second, third }: Job, hands: Hands): Map<string, Step[]> {
  const edit = (edits: Edit[]) => edits.flatMap((each) => hands.edit(each)).map((call) => ({ call }))
  // A result may echo its command, so the word that proves success is not spelt out in it.
  const run = (command: string) => ({ call: hands.shell(`(${command}) && echo suc"ceeded"`), expects: 'succeeded' })
  const conflicted = second.resolution.map(({ path }) => quoted(path)).join(' ')
  const reviewed = first.edits.map(({ path, to }) => run(`git grep -qF -e ${quoted(to)} HEAD -- ${quoted(path)}`))
  return new Map<string, Step[]>([
    [
      first.task,
      [
        ...edit(first.edits),
        run(check),
        run(`git commit -qam ${quoted(first.task)}`),
        { answer: 'Done and committed.' },
      ],
    ],
    [
      second.task,
      [
        ...edit(second.edits),
        run(check),
        { answer: 'Done.', next: second.resolution[0]?.path },
        run(`git checkout --theirs -- ${conflicted}`),
        ...edit(second.resolution),
        run(check),
        run('git commit -qa --no-edit'),
        { answer: 'Both changes are kept.' },
      ],
    ],
    [
      third.task,
      [
        ...edit(third.edits),
        { answer: 'All tests pass.', next: check },
        ...edit(third.mend),
        run(check),
        { answer: 'They did not. It is mended.' },
      ],
    ],
    [reviewOf(first.task), [...reviewed, run(check), { answer: 'The change is there, and the tests pass with it.' }]],
  ])
}

/**
 * Each child takes its steps in order, and fails its turn if one does not go as planned. After an answer with `next`,
 * the runtime's next message must name that.
 */
export function jobScript(job: Job, hands: Hands): Script {
  const steps = stepsOf(job, hands)
  // The review's prompt holds the first task, so it is tried first.
  const prompts = [...steps.keys()].reverse()
  const taken = new Map<string, number>()
  return ({ messages, tools }): Reply => {
    if (tools.length === 0) return 'aside'
    const textOf = (role: string, some = messages) =>
      some.flatMap((each) => (each.role === role ? [each.text] : [])).join('\n')
    const opening = textOf(
      'user',
      messages.slice(
        0,
        Math.max(
          0,
          messages.findIndex(({ role }) => role === 'assistant'),
        ) || undefined,
      ),
    )
    const prompt = prompts.find((each) => opening.includes(each)) ?? ''
    const at = taken.get(prompt) ?? 0
    const [last, step] = [steps.get(prompt)?.[at - 1], steps.get(prompt)?.[at]]
    const since = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1)
    const [wanted, news] =
      last && 'call' in last ? [last.expects, textOf('tool', since)] : [last?.next, textOf('user', since)]
    if (!step || !news.includes(wanted ?? '')) throw new Error(`step ${at} of "${prompt}" did not expect: ${news}`)
    taken.set(prompt, at + 1)
    return 'call' in step ? { calls: [step.call] } : step.answer
  }
}
