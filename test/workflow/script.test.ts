// The API that a script sees.

import { expect, test } from 'vitest'
import { startOptionsOf, subagentInput } from '../../src/runtime/contract/tool-inputs.ts'
import type { ScriptCall } from '../../src/runtime/contract/workflow.ts'
import { open, play, settled, thrownBy } from './scripted.ts'
import { stage } from './support.ts'

const promptOf = ({ call }: ScriptCall) => (call.kind === 'start' ? call.options.prompt : undefined)

test("agent gives a child's text, its value or null, and subagent its settlement", async () => {
  const { value } = await play(
    `return [await agent(args), await agent('b', { schema: { type: 'object' } }), await agent('c'),
      (await subagent('d')).diagnostic, await land_agent('sa_0'), budget.total, budget.spent(), budget.remaining() > 1e9]`,
    {
      args: 'a',
      answer: (call) =>
        settled(call, {
          usage: { input_tokens: 1, output_tokens: 10 },
          ...(call.number === 1 && { structured: { n: 1 } }),
          ...([2, 3].includes(call.number) && { stop_reason: 'error', diagnostic: 'broke' }),
          ...(call.number === 4 && { landing: { landed: true }, repeated: true, usage: undefined }),
        }),
    },
  )
  expect(value).toEqual(['re: a', { n: 1 }, null, 'broke', { agent_id: 'sa_0', landed: true }, null, 40, true])
})

test("agent takes every option of the subagent tool, also in camelCase, and Claude Code's", async () => {
  const all = {
    ...Object.fromEntries(Object.keys(subagentInput.shape).map((name) => [name, `a ${name}`])),
    run_in_background: false,
    mode: 'one-shot',
    effort: 'low',
    sandbox: 'read-only',
    worktree: true,
    files: ['f'],
    tools: ['t'],
    deny_tools: ['d'],
    output_schema: { type: 'object' },
  }
  const { prompt: _, ...snake } = all as Record<string, unknown>
  const camel = Object.entries(snake).map(([key, value]) => [key.replace(/_(.)/g, (_, c) => c.toUpperCase()), value])
  const theirs = { label: 7, schema: { type: 'object' }, effort: 'xhigh', isolation: 'worktree', model: 'inherit' }

  const { calls } = await play(`for (const options of args) await agent('a prompt', options)`, {
    args: [snake, Object.fromEntries(camel), { ...theirs, agentType: 'general-purpose', cwd: null }],
  })

  const { run_in_background: __, ...parsed } = subagentInput.parse(all)
  const ours = { label: '7', outputSchema: { type: 'object' }, effort: 'max', worktree: true, agent: 'general-purpose' }
  expect(calls.map(({ call }) => call)).toStrictEqual(
    [startOptionsOf(parsed), startOptionsOf(parsed), { prompt: 'a prompt', ...ours }].map((options) => ({
      kind: 'start',
      options,
    })),
  )
})

test('an argument that is unknown, wrong or of no use throws with the fix', async () => {
  const cases = {
    "await agent('x', { timeout: 5 })": /does not take "timeout".*Its options: .*check/,
    "await agent('x', { effort: 'big' })": /effort.*"low"/,
    "await agent('x', { isolation: 'remote' })": /can only be "worktree"/,
    "await agent('x', { runInBackground: true })": /no use for run_in_background.*await later/,
    "await agent('x', { schema: { parse() {} } })": /options\.schema\.parse: it is a function/,
    "await agent('x', { tools: Array(2e3).fill({ a: 'x'.repeat(99) }) })": /over 128 KB of options/,
    "await agent('x', { persona: 'x'.repeat(2e5), tools: Array(99).fill({}) })": /tools\.0.*…\. Correct/,
    "await agent({ prompt: 'x' })": /prompt first, as a string/,
    "await agent(await subagent('x'))": /prompt first, as a string/,
    "await Promise.all(['x'].map(agent))": /As a callback/,
    "await send_message(await agent('x'), 'more')": /what subagent\(\) returned/,
    "await send_message('sa_1', 'more', { steer: true })": /no turn is running/,
    "await land_agent('sa_1', { how: 'rebase' })": /how.*"squash"/,
    "await glob('*', { ignore: ['a'] })": /does not take "ignore"/,
    "await workflow({ scriptPath: 'a.js' })": /name of a script/,
    "await parallel(['a'], (x) => x)": /list of functions/,
    "await pipeline(glob('*'), (x) => x)": /Await it first/,
    "phase('a', () => {})": /only a title/,
  }
  expect(await thrownBy(Object.keys(cases))).toEqual(Object.values(cases).map((each) => expect.stringMatching(each)))
})

test('an item goes through a pipeline without waiting for another, and stops at a null or a throw', async () => {
  const script = open(`return pipeline(['a', Promise.resolve('b'), 'c', 'd'],
    (item) => item === 'c' ? null : item === 'd' ? item.x.y : agent(item),
    (previous, item, index) => agent([previous, typeof item, index].join()))`)
  const { calls, lines } = await script.advance()
  const [a, b] = calls as [ScriptCall, ScriptCall]
  const answer = (call: ScriptCall) => script.advance({ number: call.number, result: settled(call) })

  const [second] = (await answer(b)).calls as [ScriptCall]
  expect(promptOf(second)).toBe('re: b,object,1')
  await answer(second)
  const { ending } = await answer((await answer(a)).calls[0]!)

  expect(ending).toEqual({ value: ['re: re: a,string,0', 're: re: b,object,1', null, null] })
  expect(lines).toEqual([{ kind: 'caught', text: expect.stringContaining('at line 2: TypeError') }])
})

test('no refusal passes in silence, unless the script has caught it', async () => {
  const { value, lines } = await play(
    `const late = agent('refused')
    agent('refused')
    const all = await parallel([() => agent('refused'), agent('fine'), false])
    try { await late } catch (error) { all.push(error.message) }
    agent('forgotten')
    return all`,
    { answer: (call) => (promptOf(call) === 'refused' ? { error: 'no' } : settled(call)) },
  )
  expect(value).toEqual([null, 're: fine', null, 'no'])
  expect(lines).toEqual([
    { kind: 'caught', text: 'A task threw at line 3: Error: no', call: 3 },
    { kind: 'caught', text: 'Nothing handled a throw at line 2: Error: no', call: 1 },
    { kind: 'caught', text: expect.stringContaining('without awaiting 1 call') },
  ])
  expect(await play(`async function main() { await agent('x') }\nmain()`)).toMatchObject({
    stopReason: 'error',
    diagnostic: expect.stringContaining('return await main()'),
  })
})

test('calls on one child go one after another, those that only build on it side by side, each after its last notice', async () => {
  const script = open(`const a = await subagent('a')
    await Promise.all([send_message(a, '1'), agent('fork', { forkFrom: a }), agent('review', { base: a.branch }),
      land_agent(a.agent_id), agent('other', { base: 'main' })])`)
  const seen: unknown[] = []
  const calls = (await script.advance()).calls
  for (const call of calls) {
    const more = { branch: `work-${call.number}` }
    const next = (await script.advance({ number: call.number, result: settled(call, more) })).calls
    seen.push(next.map((each) => [promptOf(each) ?? each.call.kind, ...each.after].join(' ')))
    calls.push(...next)
  }
  expect(seen).toEqual([['send ntc_0', 'other'], ['fork ntc_1', 'review ntc_1'], [], [], ['land ntc_1'], []])
  expect(calls[3]?.call).toMatchObject({ options: { forkFrom: 'sa_0' } })
})

test('a nested workflow has its own args, phases and lines, and its syntax error can be caught', async () => {
  const saved = {
    inner: `export const meta = { name: 'inner' }\nawait agent('i1')\nphase('Dig')\nreturn agent(args.deep.est)`,
    broken: '\nreturn )',
    self: `return workflow('self')`,
  }
  const { value, calls, lines } = await play(
    `phase('Outer'); console.log('n =', 1, { a: new Set([2]) })
    const all = await parallel([{ deep: { est: 'i2' } }, {}].map((given) => () => workflow('inner', given)))
    await agent('o1'); await agent('o2', { phase: 'Own' })
    for (const name of ['broken', 'self']) await workflow(name).catch((error) => all.push(error.message))
    return all`,
    { answer: (asked) => (asked.call.kind === 'load' ? { value: saved[asked.call.name] } : settled(asked)) },
  )
  expect(value).toEqual(['re: i2', null, expect.stringMatching(/"broken".*line 2/), expect.stringContaining('nested')])
  expect(calls.filter(promptOf).map((call) => `${promptOf(call)} ${call.phase}`)).toEqual([
    'i1 Outer',
    'i1 Outer',
    'i2 inner: Dig',
    'o1 Outer',
    'o2 Own',
  ])
  expect(lines).toContainEqual({ kind: 'log', text: 'n = 1 {"a":[2]}' })
  expect(lines).toContainEqual({ kind: 'caught', text: expect.stringContaining('at line 4 of "inner"') })
})

test("a saved script's alias for a Claude model runs on the default model where there is none, and says so", async () => {
  const { world, run } = await stage()
  const script = `return (await subagent('x', { model: 'haiku', agentType: 'general-purpose' })).notes.join()`
  world.write('.claude/workflows/cheap.js', script)

  expect((await run({ name: 'cheap' })).structured).toMatch(/asks for the model "haiku".*default model/)
  expect((await run(script)).diagnostic).toContain('The alias "haiku"')
})
