// Our `workflow` against Claude Code's `Workflow`: the same scripts, called by the same real host.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'
import { deferred } from '../src/runtime/util/deferred.ts'
import type { Script } from '../test/support/scripted-model.ts'
import { type ClaudeHost, startClaudeHost, type ToolCall } from './claude-host.ts'
import { type Figure, inTurns } from './figures.ts'
import { ANSWER, type Rig, withRig } from './rig.ts'
import { growth } from './workflow-growth.ts'

const AT_ONCE = 16
const AGENTS = 200
const VALUE = new RegExp(ANSWER)

interface Side {
  id: RegExp
  run(script: string, resumeFrom?: string): ToolCall
  background(script: string): ToolCall
  /** How a host gets the value of a run that a kill cut short. */
  afterKill(script: string, id: string): ToolCall
}

const OURS: Side = {
  id: /sa_[a-z0-9]+/,
  run: (script, resume_from) => ({ name: 'mcp__subagent__workflow', input: { script, resume_from } }),
  background: (script) => ({ name: 'mcp__subagent__workflow', input: { script, run_in_background: true } }),
  afterKill: (_, id) => ({ name: 'mcp__subagent__wait_agent', input: { agent_ids: [id] } }),
}

const CLAUDE: Side = {
  id: /wf_[a-z0-9-]{6,}/,
  run: (script, resumeFromRunId) => ({ name: 'Workflow', input: { script, resumeFromRunId } }),
  background: (script) => CLAUDE.run(script),
  afterKill: (script, id) => CLAUDE.run(script, id),
}

const scriptOf = (body: string) => `export const meta = { name: 'bench', description: 'A benchmark' }\n${body}`
const fanOut = (count: number, prompt = '`Item ${i}.`') =>
  `await parallel(Array.from({ length: ${count} }, (_, i) => () => agent(${prompt})))`
const idIn = (side: Side, heard: string) => side.id.exec(heard)?.[0] ?? assert.fail(`No id in: ${heard}`)

/** `asked` has the text of each request of an agent. */
function withHosts<Result>(
  child: Script,
  use: (stage: { open: (...flags: string[]) => ClaudeHost; asked: string[]; rig: Rig }) => Promise<Result>,
) {
  return withRig({ limits: { maxConcurrent: AT_ONCE } }, async (rig) => {
    const hosts: ClaudeHost[] = []
    const asked: string[] = []
    const counted: Script = (request) => {
      const text = request.messages.map((message) => message.text).join('\n')
      if (!/Item \d|Sum up/.test(text)) return 'aside'
      asked.push(text)
      return child({ ...request, task: text })
    }
    const open = (...flags: string[]) => {
      const env = { CLAUDE_CODE_WORKFLOW_MAX_CONCURRENT_AGENTS: String(AT_ONCE) }
      return hosts[hosts.push(startClaudeHost(rig, counted, { flags, env })) - 1]
    }
    try {
      return await use({ open, asked, rig })
    } finally {
      for (const host of hosts) await host.kill()
    }
  })
}

/** Every answer has 500 characters. The host waits after one call, or this would not end. */
function hostCost(side: Side) {
  const script = scriptOf(`const notes = ${fanOut(60, '`Item ${i}: describe src/file-${i}.ts.`')}
return agent('Sum up these notes:\\n' + notes.join('\\n'))`)
  const child: Script = ({ task }) => (task.includes('Sum up') ? ANSWER : 'A note.').padEnd(500, ' word')
  return withHosts(child, async ({ open, asked }) => {
    const { chars } = await open().exchange(side.run(script), VALUE)
    assert.equal(asked.at(-1)?.match(/A note\./g)?.length, 60)
    return chars
  })
}

const afterEdit = (side: Side, edited: number) =>
  withHosts(
    () => ANSWER,
    async ({ open, asked }) => {
      const host = open()
      const { heard } = await host.exchange(side.run(scriptOf(`return ${fanOut(8)}`)), VALUE)
      const script = scriptOf(`return ${fanOut(8, `\`Item \${i}.\` + (i === ${edited} ? ' Be brief.' : '')`)}`)
      await host.exchange(side.run(script, idIn(side, heard)), VALUE)
      return asked.length - 8
    },
  )

/** A host whose resume is refused has to run the script anew. */
async function resume(host: ClaudeHost, side: Side, call: ToolCall, script: string) {
  const { heard } = await host.exchange(call, new RegExp(`${ANSWER}|<tool_use_error>`))
  if (!VALUE.test(heard)) await host.exchange(side.run(script), VALUE)
}

const inNewSession = (side: Side) =>
  withHosts(
    () => ANSWER,
    async ({ open, asked }) => {
      const script = scriptOf(`return ${fanOut(8)}`)
      const first = open()
      const { heard } = await first.exchange(side.run(script), VALUE)
      await first.quit()
      await resume(open(), side, side.run(script, idIn(side, heard)), script)
      return asked.length - 8
    },
  )

/** Every process is killed after eight calls, in the ninth. The host comes back in the same session or in a new one. */
function afterKill(side: Side, session: 'same' | 'new') {
  const script = scriptOf(`${fanOut(8)}\nreturn agent('Sum up.')`)
  const ninth = deferred()
  const killed = deferred<string>()
  const child: Script = ({ task }) => (task.includes('Sum up') ? (ninth.resolve(), killed.promise) : 'A note.')
  return withHosts(child, async ({ open, asked, rig }) => {
    const sessionId = randomUUID()
    const first = open(`--session-id=${sessionId}`)
    const { heard } = await first.exchange(side.background(script), side.id)
    await ninth.promise
    // Claude Code writes its transcripts a moment later.
    await setTimeout(1000)
    await first.kill(...(side === OURS ? [await rig.runtimePid()] : []))
    killed.resolve(ANSWER)
    const second = session === 'same' ? open(`--resume=${sessionId}`) : open()
    await resume(second, side, side.afterKill(script, idIn(side, heard)), script)
    return asked.filter((text) => !text.includes('Sum up')).length - 8
  })
}

/** First it holds the model's answers, to see that each side really has `AT_ONCE` requests open and no more. */
function speed() {
  let isHolding = true
  const open = { now: 0, most: 0 }
  const child: Script = async () => {
    open.most = Math.max(open.most, ++open.now)
    if (isHolding) await setTimeout(3000)
    open.now--
    return ANSWER
  }
  return withHosts(child, async (stage) => {
    const host = stage.open()
    const take = async (side: Side, count: number) => {
      // What one side does after its value must not be timed as the other's.
      await setTimeout(1000)
      const before = stage.asked.length
      const script = scriptOf(`const answers = ${fanOut(count)}\nreturn answers.every(Boolean) && answers[0]`)
      const { ms } = await host.exchange(side.run(script), VALUE)
      assert.equal(stage.asked.length - before, count)
      return ms
    }
    for (const side of [OURS, CLAUDE]) {
      open.most = 0
      await take(side, 2 * AT_ONCE)
      assert.equal(open.most, AT_ONCE)
    }
    isHolding = false
    const takers = [OURS, CLAUDE].map((side) => () => take(side, AGENTS))
    await inTurns(1, ...takers)
    return inTurns(5, ...takers)
  })
}

async function compare(name: string, unit: string, most: number, take: (side: Side) => Promise<number>) {
  const [value, against] = await inTurns(1, ...[OURS, CLAUDE].map((side) => () => take(side)))
  return { name, unit, value, against, limit: most }
}

export async function workflow(): Promise<Figure[]> {
  const figures = [
    await compare("The host's one call for a 60-file map and reduce, both ways", 'characters', 3000, hostCost),
    await compare('Rerun after editing the first of eight prompts', 'calls', 1, (side) => afterEdit(side, 0)),
    await compare('Rerun after editing the last of them', 'calls', 1, (side) => afterEdit(side, 7)),
    await compare('Rerun of eight finished, from a new session', 'calls', 0, inNewSession),
    await compare('The same after a kill', 'calls', 0, (side) => afterKill(side, 'new')),
    await compare('After a kill, with the old session reopened', 'calls', 0, (side) => afterKill(side, 'same')),
  ]
  const [value, against] = await speed()
  const time = { name: `${AGENTS} agents, ${AT_ONCE} at once`, unit: 'ms', value, against, most: 0.5 }
  return [...figures, time, ...(await growth())]
}
