import { randomUUID } from 'node:crypto'
import fs, { readdirSync } from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { basename, join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { composeRuntime } from '../../src/compose.ts'
import { contextSource } from '../../src/config/context.ts'
import { runtimeStatus } from '../../src/daemon/control.ts'
import type { Service } from '../../src/runtime/contract/api.ts'
import type { Logged } from '../../src/runtime/contract/events.ts'
import { copyFolder } from '../support/copy-folder.ts'
import type { FullReply } from '../support/scripted-model.ts'
import type { World } from '../support/world.ts'

export const never = () => new Promise<never>(() => {})
export const calling = (name: string, input: object = {}): FullReply => ({ calls: [{ name, input }] })

/** Wraps one function of `node:fs`, for the code under test too, until the test ends or the result is called. */
export function intercept<Name extends keyof typeof fs>(
  name: Name,
  wrap: (real: (...args: unknown[]) => unknown, ...args: never[]) => unknown,
) {
  const real = fs[name]
  const set = (value: unknown) => {
    Object.assign(fs, { [name]: value })
    syncBuiltinESMExports()
  }
  set((...args: never[]) => wrap(real as (...args: unknown[]) => unknown, ...args))
  const restore = () => set(real)
  onTestFinished(restore)
  return restore
}

export function systemError(code: string) {
  return Object.assign(new Error(`${code}: injected`), { code })
}

/** The root's calls, without their ceremony. */
export function rootOf(service: Service) {
  return {
    service,
    start: async (prompt: string) => (await service.start({ callId: randomUUID(), prompt })).agentId,
    send: (agentId: string, message: string) => service.send({ callId: randomUUID(), agentId, message }),
    list: async () => (await service.list({ scope: 'descendants', all: true })).rows,
    /** Waits for all children, and returns their notices, which are then read. */
    hear: async () => {
      const heard = []
      for (;;) {
        await service.wait({ until: 'all', adopt: true })
        const { notices } = await service.collect({})
        if (notices.length === 0) return heard
        await service.markRead({ noticeIds: notices.map(({ notice_id }) => notice_id) })
        heard.push(...notices)
      }
    },
  }
}

/** A runtime in this process with no socket, on the world's data directory or on an image of it. */
export async function boot(world: World, { dataDir = world.dataDir, graceMs = 60_000 } = {}) {
  const runtime = await composeRuntime(dataDir, () => {}, { graceMs })
  onTestFinished(() => runtime.close())
  return {
    runtime,
    connect: async (server = 'first', env: Record<string, string> = {}) => {
      const context = await contextSource({ env: { ...world.env, ...env }, cwd: world.workspace })()
      return rootOf((await runtime.connect({ ...context, server })).service)
    },
  }
}

/** What `kill -9` would leave of a data directory at this instant. */
export function imageOf(world: World, dataDir = world.dataDir) {
  const image = join(world.root, `image-${randomUUID()}`)
  copyFolder(dataDir, image)
  return image
}

export function pathsIn(folder: string) {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => join(folder, name))
}

export function logIn(dataDir: string, id: string) {
  return pathsIn(dataDir).find((path) => basename(path) === `${id}.jsonl`) as string
}

export function eventsIn(log: string): Logged[] {
  const lines = fs.readFileSync(log, 'utf8').split('\n').slice(0, -1)
  return lines.map((line) => JSON.parse(line))
}

/** The line that would come next in a log with this text. */
export function laterEvent(log: string, event: object) {
  return `${JSON.stringify({ ...event, seq: log.split('\n').length - 1, at: 1 })}\n`
}

export async function runningOn({ dataDir }: World) {
  const status = await runtimeStatus(dataDir)
  if (!status.running) throw new Error(`No runtime is running on ${dataDir}`)
  return status
}

/** Returns once it can do no more. Its process may linger unreaped, so that is judged by its socket. */
export async function killRuntime(world: World) {
  const { pid } = await runningOn(world)
  process.kill(pid, 'SIGKILL')
  await expect.poll(() => runtimeStatus(world.dataDir)).not.toMatchObject({ pid })
  return pid
}

/** How many runtimes have held the lock. */
export function startsOn({ dataDir }: World) {
  return fs.readFileSync(join(dataDir, 'runtime.log'), 'utf8').match(/\] started /g)?.length
}
