import { onTestFinished } from 'vitest'
import type { Limits } from '../../src/providers/workflow/limits.ts'
import { openScript } from '../../src/providers/workflow/script.ts'
import type { Settlement } from '../../src/runtime/contract/notice.ts'
import type { CallResult, ScriptCall } from '../../src/runtime/contract/workflow.ts'

export function open(source: string, args?: unknown, limits?: Partial<Limits>) {
  const script = openScript(source, args, limits)
  onTestFinished(() => script.close())
  return script
}

/** The child of call 3 is `sa_3`, and its notice `ntc_3`. It echoes what it was told. */
export function settled({ number, call }: ScriptCall, more: Partial<Settlement> = {}): CallResult {
  const told = call.kind === 'start' ? call.options.prompt : 'message' in call ? call.message : ''
  const agent_id = 'agentId' in call ? call.agentId : `sa_${number}`
  const common = { source: 'subagent-settled', label: '', provider: 'spawn', stop_reason: 'completed' } as const
  return { settlement: { ...common, agent_id, notice_id: `ntc_${number}`, output: `re: ${told}`, ...more } }
}

/** Runs a script to its end, and answers its calls in order. */
export async function play(
  source: string,
  { args, limits, answer = settled }: { args?: unknown; limits?: Partial<Limits>; answer?: typeof settled } = {},
) {
  const script = open(source, args, limits)
  let last = await script.advance()
  const [calls, lines] = [[...last.calls], [...last.lines]]
  for (const call of calls) {
    if (last.ending) break
    last = await script.advance({ number: call.number, result: answer(call) })
    calls.push(...last.calls)
    lines.push(...last.lines)
  }
  return { calls, lines, ...(last.ending as { value?: unknown; stopReason?: string; diagnostic?: string }) }
}

/** What each of these statements throws, in one script. */
export async function thrownBy(statements: string[]): Promise<string[]> {
  const tries = statements.map((each) => `await (async () => { ${each} })().then(() => 'nothing', (e) => e.message)`)
  return (await play(`return [${tries.join(',\n')}]`)).value as string[]
}
