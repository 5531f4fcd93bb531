// Children with checks, whose branches are landed in a repository that has the user's uncommitted work.

import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdirSync, readdirSync, readFileSync, watch, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { type Check, isSettlement, type Landing, type Settlement } from '../../../src/runtime/contract/notice.ts'
import type { Script } from '../../support/scripted-model.ts'
import { isDiskFull } from './disk.ts'
import { draw } from './draw.ts'
import type { Workload } from './harness.ts'
import { type Host, Refused } from './host.ts'
import { logsIn, logsSoFar, namesIn, only, openLogs } from './logs.ts'
import { type Site, STALL_MS } from './site.ts'
import { userEnvironment } from '../../support/system.ts'

/** Each child writes two files of its own, so that half a landing would show. Two in three also write this one. */
const SHARED = 'work/shared'
/** And this many more, so that git takes long enough over the user's checkout to be killed half way. */
const BULK_FILES = 100
const UNCOMMITTED = { staged: 'staged by the user\n', edited: 'edited by the user\n', untracked: 'new\n' }

const filesOf = (tag: string) => [`work/${tag}-a`, `work/${tag}-b`]

/** For "write TAG [shared] [broken] [serving]". Every step may be repeated, and any later turn puts all right. */
const script: Script = ({ task, input, results }) => {
  const [, tag, ...traits] = task.split(/\s/)
  const isFirst = input === task
  const known = results.filter((result) => !result.startsWith('Outcome unknown') && !isDiskFull(result))
  const paths = [...filesOf(tag), ...(traits.includes('shared') ? [SHARED] : [])]
  const content = isFirst && traits.includes('broken') ? 'broken\n' : `${tag}\n`
  const path = paths[known.length]
  if (path) return { calls: [{ name: 'write_file', input: { path, content } }] }
  // A command that would stay for long if nobody ended it.
  if (known.length === paths.length + 1 && isFirst && traits.includes('serving'))
    return { calls: [{ name: 'shell', input: { command: 'sleep 900', background: true } }] }
  if (known.length > paths.length) return `wrote ${tag}`
  const bulk = `mkdir -p bulk/${tag} && for n in $(seq ${BULK_FILES}); do echo ${tag} > bulk/${tag}/$n; done`
  const command = isFirst ? bulk : `${bulk} && git add -A && git commit -qm Mend`
  return { calls: [{ name: 'shell', input: { command } }] }
}

export function landing(site: Site): Workload {
  const { seed, root, workspace, dataDir } = site
  const git = (...args: string[]) =>
    execFileSync('git', ['--no-optional-locks', ...args], {
      cwd: workspace,
      env: userEnvironment(root),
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
  /** For each child that the host knows of, how many of its calls to land were answered, and how many were not. */
  const asked = new Map<string, { answered: number; inDoubt: number }>()
  const lastHeard = new Map<string, string>()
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

  async function settled(host: Host, id: string): Promise<Settlement> {
    const giveUp = performance.now() + STALL_MS
    for (;;) {
      const { running, notices, text } = await host.call('wait_agent', { agent_ids: [id] })
      const last = notices.filter(isSettlement).findLast(({ agent_id }) => agent_id === id)
      if (last && running.length === 0) {
        lastHeard.set(id, last.notice_id)
        return last
      }
      if (performance.now() > giveUp) throw new Error(`${id} never settled: ${text}`)
    }
  }

  async function start(host: Host, tag: string, index: number) {
    const traits = [index < 2 ? 'shared' : 'serving', draw(seed, `${tag} broken`, 3) === 0 && 'broken'].filter(Boolean)
    // If a start that got no answer has made a child, `finish` discards it.
    const { agent_id: id } = await host.call('subagent', {
      prompt: `write ${tag} ${traits.join(' ')}`,
      worktree: true,
      check,
    })
    let ended = await settled(host, id)
    // Whether it had a right to end so is judged from its log.
    for (let tries = 0; ended.stop_reason !== 'completed' && tries < 3; tries++) {
      await host.call('send_message', { agent_id: id, message: 'go on' })
      ended = await settled(host, id)
    }
    same(`How ${tag} ended (${ended.diagnostic})`, ended.stop_reason, 'completed')
    verifyRan(ended.check, ended.branch as string)
    return { tag, id }
  }

  async function land(host: Host, id: string, options: object): Promise<Landing & { isCutShort: boolean }> {
    const calls = asked.get(id) ?? { answered: 0, inDoubt: 0 }
    asked.set(id, calls)
    const earlier = lastHeard.get(id)
    for (let isInDoubt = false; ; isInDoubt = true) {
      const reply = await host.attempt('land_agent', { agent_id: id, ...options }).catch((error) => {
        // The call before may have taken effect only now.
        if (!(isInDoubt && error instanceof Refused && asksSoFar(id) > calls.answered)) throw error
      })
      calls[reply ? 'answered' : 'inDoubt']++
      const ended = await settled(host, id)
      if (!reply && ended.notice_id === earlier) continue
      if (!ended.landing) throw new Error(`${id} settled with no word of its landing: ${JSON.stringify(ended)}`)
      return { ...ended.landing, isCutShort: ended.stop_reason !== 'completed' && !ended.repeated }
    }
  }
  const asksSoFar = (id: string) => only(logsSoFar(site, (each) => each === id).get(id) ?? [], 'landing-asked').length

  async function work(host: Host, goOn: () => boolean) {
    for (let round = 0; goOn(); round++) {
      let children = await Promise.all([0, 1, 2].map((index) => start(host, `r${round}c${index}`, index)))
      // A conflict comes back in the second pass, to be resolved or discarded.
      for (let pass = 0; children.length > 0; pass++) {
        if (pass > 5) throw new Error(`Never landed: ${children.map(({ id }) => id).join(', ')}`)
        const head = git('rev-parse', 'HEAD').trim()
        const outcomes = await Promise.all(
          children.map(({ tag, id }) => {
            const how = ['merge', 'squash', 'merge', 'discard'][draw(seed, `${tag} ${pass} how`, pass === 0 ? 2 : 4)]
            return land(host, id, { how, ...(pass > 0 && how !== 'discard' && { resolve: true }) })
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
          const { landed, discarded, commit = '', conflicts, reason, check: ran, isCutShort } = outcomes[index]
          const found = filesOf(tag).map((path) => present.includes(path))
          same(`The files of ${tag}, after ${JSON.stringify(outcomes[index])}`, found, [landed, landed])
          same(`The branch of ${tag} is left`, git('branch', '--list', `subagent/${id}`) !== '', !landed && !discarded)
          counts.landings++
          if (landed) {
            git('merge-base', '--is-ancestor', commit, 'HEAD')
            verifyRan(ran, commit)
            same(`What the command of ${tag} wrote`, readdirSync(join(workspace, 'bulk', tag)).length, BULK_FILES)
            counts.landed++
          } else if (conflicts && pass === 0) counts.conflicts++
          else if (reason !== undefined && !isCutShort) problems.push(`${id} did not land: ${reason}`)
        }
        children = children.filter((_, index) => !outcomes[index].landed && !outcomes[index].discarded)
      }
    }
  }

  return {
    script,
    settings: { writableRoots: [join(root, 'witness')] },
    lanes: (host, goOn) => [work(host, goOn)],
    async faultPoint(count, { until }) {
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
      const stages = [...openLogs(site).values()].flatMap(
        (events) => events.findLast(({ type }) => type.startsWith('landing-'))?.type ?? [],
      )
      counts.killsInLanding += Number(stages.some((stage) => stage !== 'landing-ended'))
      counts.killsInMove += Number(stages.includes('landing-started'))
      counts.halfMoved += Number(git('status', '--porcelain') !== before.status)
    },
    async finish(host) {
      for (const id of logsSoFar(site, (each) => !asked.has(each)).keys()) await land(host, id, { how: 'discard' })
    },
    audit() {
      const left = [
        ...['worktrees', 'clones'].flatMap((kind) => namesIn(join(dataDir, kind))),
        git('for-each-ref', '--format=%(refname)').replace('refs/heads/main\n', ''),
      ].filter(Boolean)
      if (left.length > 0) problems.push(`Left behind: ${left.join(', ')}`)
      for (const [id, events] of logsIn(site)) {
        const told = only(events, 'settled').filter(({ notice }) => notice.landing).length
        const { answered = 0, inDoubt = 0 } = asked.get(id) ?? {}
        if (told < answered || told > answered + inDoubt || told !== only(events, 'landing-asked').length)
          problems.push(`${id} was asked to land ${answered} times (and ${inDoubt} in doubt), and told of ${told}`)
      }
      return { problems, counts }
    },
  }
}
