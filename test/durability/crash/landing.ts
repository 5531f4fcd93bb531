// Children with checks, whose branches are landed in a repository that has the user's uncommitted work.

import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, watch, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { type Check, isSettlement, type Landing, type Settlement } from '../../../src/runtime/contract/notice.ts'
import type { McpHost } from '../../support/mcp-host.ts'
import type { Script } from '../../support/scripted-model.ts'
import { draw } from './draw.ts'
import { type Site, STALL_MS, type Workload } from './harness.ts'
import { logsIn, only } from './logs.ts'

/** Each child writes two files of its own, so that half a landing would show. Two in three also write this one. */
const SHARED = 'work/shared'
/** And this many more, so that git takes long enough over the user's checkout to be killed half way. */
const BULK_FILES = 100
const UNCOMMITTED = { staged: 'staged by the user\n', edited: 'edited by the user\n', untracked: 'new\n' }

const filesOf = (tag: string) => [`work/${tag}-a`, `work/${tag}-b`]

/** For "write TAG [shared] [broken]". Every step may be repeated, and any later turn puts all right. */
const script: Script = ({ task, input, results }) => {
  const [, tag, ...traits] = task.split(/\s/)
  const isFirst = input === task
  const known = results.filter((result) => !result.startsWith('Outcome unknown'))
  const paths = [...filesOf(tag), ...(traits.includes('shared') ? [SHARED] : [])]
  const content = isFirst && traits.includes('broken') ? 'broken\n' : `${tag}\n`
  const path = paths[known.length]
  if (path) return { calls: [{ name: 'write_file', input: { path, content } }] }
  if (known.length > paths.length) return `wrote ${tag}`
  const bulk = `mkdir -p bulk/${tag} && for n in $(seq ${BULK_FILES}); do echo ${tag} > bulk/${tag}/$n; done`
  const command = isFirst ? bulk : `${bulk} && git add -A && git commit -qm Mend`
  return { calls: [{ name: 'shell', input: { command } }] }
}

export function landing({ seed, root, workspace, dataDir }: Site): Workload<Record<string, number>> {
  const git = (...args: string[]) =>
    execFileSync('git', ['--no-optional-locks', ...args], {
      cwd: workspace,
      env: { HOME: root, PATH: '/usr/bin:/bin' },
      encoding: 'utf8',
      stdio: 'pipe',
    })
  const write = (path: string, content: string) => writeFileSync(join(workspace, path), content)
  const witness = join(root, 'witness/passed')
  // Only a run that passes leaves its line outside the worktree: a number of its own, and a digest of what it saw.
  const check = `export LC_ALL=C; line="$RANDOM$RANDOM$RANDOM $(cat work/* | git hash-object --stdin)"; ! grep -q broken work/* && echo "$line" | tee -a ${witness}`
  for (const folder of [join(root, 'witness'), join(workspace, 'work'), join(workspace, 'bulk')]) mkdirSync(folder)
  writeFileSync(witness, '')
  for (const path of [SHARED, 'staged', 'edited']) write(path, 'first\n')
  git('init', '-q', '--initial-branch=main')
  git('config', 'user.name', 'Test')
  git('config', 'user.email', 'test@example.com')
  git('add', '.')
  git('commit', '-qm', 'Begin')
  for (const [path, content] of Object.entries(UNCOMMITTED)) write(path, content)
  git('add', 'staged')

  const userWork = () => ({
    status: git('status', '--porcelain'),
    staged: git('show', ':staged'),
    files: Object.keys(UNCOMMITTED).map((path) => readFileSync(join(workspace, path), 'utf8')),
    branch: git('symbolic-ref', 'HEAD'),
    inProgress: readdirSync(join(workspace, '.git'), { recursive: true }).filter((name) =>
      /\.lock$|MERGE_HEAD/.test(name),
    ),
  })
  const before = userWork()
  const counts = { checks: 0, landings: 0, landed: 0, conflicts: 0, killsInLanding: 0, killsInMove: 0, halfMoved: 0 }
  const problems: string[] = []
  const asked = new Map<string, number>()
  function same(what: string, found: unknown, wanted: unknown) {
    const [a, b] = [JSON.stringify(found), JSON.stringify(wanted)]
    if (a !== b) throw new Error(`${what}: found ${a}, wanted ${b}`)
  }

  const workAt = (commit: string) => git('ls-tree', '-r', '--name-only', commit, 'work').trimEnd().split('\n')
  function verifyRan(ran: Check | undefined, commit: string) {
    const line = /^\d+ [0-9a-f]{40}$/m.exec(ran?.output ?? '')?.[0] ?? 'nothing'
    same(`The check of ${commit} ran`, [ran?.passed, readFileSync(witness, 'utf8').includes(`${line}\n`)], [true, true])
    const seen = git('show', ...workAt(commit).map((path) => `${commit}:${path}`))
    const digest = createHash('sha1').update(`blob ${seen.length}\0${seen}`).digest('hex')
    same(`What the check of ${commit} saw`, line.split(' ')[1], digest)
    counts.checks++
  }

  async function work(host: McpHost, goOn: () => boolean) {
    async function settled(tool: string, args: object) {
      const reply = await host.call(tool, args, { timeout: 600_000 })
      if (!reply.structured) throw new Error(`${tool} was refused: ${reply.text}`)
      const giveUp = performance.now() + STALL_MS
      for (;;) {
        const { running, notices, text } = await host.call(
          'wait_agent',
          { agent_ids: [reply.agent_id] },
          { timeout: 600_000 },
        )
        const last = notices?.filter(isSettlement).findLast(({ agent_id }) => agent_id === reply.agent_id)
        if (last && running.length === 0) return last
        if (!notices || performance.now() > giveUp) throw new Error(`${reply.agent_id} never settled: ${text}`)
      }
    }
    const wasCutOff = (text = '') => /runtime (was )?stopped/i.test(text)

    async function start(tag: string, index: number) {
      const traits = [index < 2 && 'shared', draw(seed, `${tag} broken`, 3) === 0 && 'broken'].filter(Boolean)
      let ended: Settlement = await settled('subagent', {
        prompt: `write ${tag} ${traits.join(' ')}`,
        worktree: true,
        check,
      })
      while (wasCutOff(ended.diagnostic))
        ended = await settled('send_message', { agent_id: ended.agent_id, message: 'go on' })
      same(`How ${tag} ended (${ended.diagnostic})`, ended.stop_reason, 'completed')
      verifyRan(ended.check, ended.branch as string)
      return { tag, id: ended.agent_id }
    }

    async function land(id: string, options: object): Promise<Landing> {
      asked.set(id, (asked.get(id) ?? 0) + 1)
      const ended = await settled('land_agent', { agent_id: id, ...options })
      if (!ended.landing) throw new Error(`${id} settled with no word of its landing: ${JSON.stringify(ended)}`)
      return ended.landing
    }

    for (let round = 0; goOn(); round++) {
      let children = await Promise.all([0, 1, 2].map((index) => start(`r${round}c${index}`, index)))
      // A conflict comes back in the second pass, to be resolved or discarded.
      for (let pass = 0; children.length > 0; pass++) {
        const head = git('rev-parse', 'HEAD').trim()
        const outcomes = await Promise.all(
          children.map(({ tag, id }) => {
            const how = ['merge', 'squash', 'merge', 'discard'][draw(seed, `${tag} ${pass} how`, pass === 0 ? 2 : 4)]
            return land(id, { how, ...(pass > 0 && how !== 'discard' && { resolve: true }) })
          }),
        )
        // Nothing is landing now, so the repository must be at rest.
        same("The user's checkout", userWork(), before)
        const commits = outcomes.flatMap(({ commit }) => commit ?? [])
        same(
          'The branch is at the last landing',
          (commits.length > 0 ? commits : [head]).includes(git('rev-parse', 'HEAD').trim()),
          true,
        )
        const present = workAt('HEAD')
        for (const [index, { tag, id }] of children.entries()) {
          const { landed, discarded, commit = '', conflicts, reason, check: ran } = outcomes[index]
          const found = filesOf(tag).map((path) => present.includes(path))
          same(`The files of ${tag}, after ${JSON.stringify(outcomes[index])}`, found, [landed, landed])
          same(`The branch of ${tag} is left`, git('branch', '--list', `subagent/${id}`) !== '', !landed && !discarded)
          counts.landings++
          if (landed) {
            git('merge-base', '--is-ancestor', commit, 'HEAD')
            verifyRan(ran, commit)
            counts.landed++
          } else if (conflicts && pass === 0) counts.conflicts++
          else if (!wasCutOff(reason)) same(`Why ${tag} did not land`, reason, undefined)
        }
        children = children.filter((_, index) => !outcomes[index].landed && !outcomes[index].discarded)
      }
    }
  }

  return {
    script,
    settings: { writableRoots: [join(root, 'witness')] },
    lanes: (host, goOn) => [work(host, goOn)],
    async killPoint(count, { until }) {
      if (draw(seed, `${count} aim`, 2) === 0) await setTimeout(draw(seed, `${count} delay`, 2500))
      else {
        let isMoving = false
        const watcher = watch(join(workspace, 'bulk'), () => (isMoving = true))
        await until("the user's checkout to move", () => isMoving).finally(() => watcher.close())
        const delay = draw(seed, `${count} delay`, 3) * draw(seed, `${count} longer`, 30)
        if (delay > 0) await setTimeout(delay)
      }
      return { wholeGroup: draw(seed, `${count} group`, 2) === 0 }
    },
    killed() {
      const folder = join(dataDir, 'workspaces')
      const logs = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: 'utf8' }) : []
      const stages = logs
        .filter((name) => name.endsWith('.jsonl'))
        .map(
          (name) =>
            readFileSync(join(folder, name), 'utf8')
              .match(/(?<="type":"landing-)\w+/g)
              ?.at(-1) ?? 'ended',
        )
      counts.killsInLanding += Number(stages.some((stage) => stage !== 'ended'))
      counts.killsInMove += Number(stages.includes('started'))
      counts.halfMoved += Number(git('status', '--porcelain') !== before.status)
    },
    audit() {
      const namesIn = (kind: string) => (existsSync(join(dataDir, kind)) ? readdirSync(join(dataDir, kind)) : [])
      const left = [
        ...['worktrees', 'clones', 'open'].flatMap(namesIn),
        git('for-each-ref', '--format=%(refname)').replace('refs/heads/main\n', ''),
      ].filter(Boolean)
      if (left.length > 0) problems.push(`Left behind: ${left.join(', ')}`)
      for (const [id, events] of logsIn(dataDir)) {
        const told = only(events, 'settled').filter(({ notice }) => notice.landing).length
        if (told !== (asked.get(id) ?? 0))
          problems.push(`${id} was asked to land ${asked.get(id)} times, and told of ${told}`)
      }
      return { problems, counts }
    },
  }
}
