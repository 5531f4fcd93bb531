import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Readable } from 'node:stream'
import { beforeEach, describe, expect, test } from 'vitest'
import { connectRpc, RpcError } from '../../src/providers/subprocess/rpc.ts'
import { describeExit, spawnWatched } from '../../src/providers/subprocess/spawn.ts'
import { needs } from '../support/needs.ts'
import { alive } from '../support/processes.ts'

beforeEach(() => needs('a POSIX shell'))

const how = { cwd: '/', env: { PATH: '/usr/bin:/bin' } }
const node = (code: string) => spawnWatched(process.execPath, ['-e', code], how)

/** Starts one process in its group, one in a group of its own, and one that also drops its environment. */
const FAMILY = `
  const start = (options) => require('node:child_process').spawn('/bin/sleep', ['300'], { stdio: 'ignore', ...options }).pid
  console.log(JSON.stringify([process.pid, start({}), start({ detached: true }), start({ detached: true, env: {} })]))
  process.stdin.resume()`

const pidsFrom = async (stdout: Readable): Promise<number[]> => JSON.parse(String((await once(stdout, 'data'))[0]))

describe.concurrent('a watched program', () => {
  test('leaves nothing behind when it exits politely', async () => {
    const program = node(`${FAMILY}.on('end', () => process.exit(0))`)
    const pids = await pidsFrom(program.stdout)
    expect(alive(pids)).toHaveLength(4)

    expect(await program.close()).toEqual({ code: 0, signal: null })
    expect(alive(pids)).toEqual([])
  })

  test('is killed when it ignores SIGTERM', async () => {
    const program = node(`process.on('SIGTERM', () => {}); ${FAMILY}`)
    const pids = await pidsFrom(program.stdout)

    expect(await program.kill()).toEqual({ code: null, signal: 'SIGKILL' })
    expect(alive(pids)).toEqual([])
  })

  test('takes its orphans with it when it dies', async () => {
    const program = node(FAMILY.replace(', env: {}', ''))
    const pids = await pidsFrom(program.stdout)

    program.process.kill('SIGKILL')
    await program.exited
    expect(alive(pids)).toEqual([])
  })

  test('that is not kept alive lets its owner exit, and ends with it', async ({ expect }) => {
    const module = new URL('../../src/providers/subprocess/spawn.ts', import.meta.url)
    const code = `import('${module.href}').then(({ spawnWatched }) => {
      const program = spawnWatched('/bin/sleep', ['300'], { cwd: '/', env: {} })
      program.keepAlive(false)
      console.log([program.process.pid])
    })`
    const owner = spawn(process.execPath, ['--import', 'tsx', '-e', code], { env: how.env })

    const [pids, exit] = await Promise.all([pidsFrom(owner.stdout), once(owner, 'exit')])

    expect(exit).toEqual([0, null])
    await expect.poll(() => alive(pids)).toEqual([])
  })

  test('ends with its whole tree when its owner is killed', async ({ expect }) => {
    const module = new URL('../../src/providers/subprocess/spawn.ts', import.meta.url)
    const code = `import('${module.href}').then(({ spawnWatched }) =>
      spawnWatched(process.execPath, ['-e', process.argv[1]], { cwd: '/', env: {} }).stdout.pipe(process.stdout))`
    const owner = spawn(process.execPath, ['--import', 'tsx', '-e', code, FAMILY])
    const pids = await pidsFrom(owner.stdout)

    owner.kill('SIGKILL')
    await expect.poll(() => alive(pids), { interval: 100 }).toEqual([])
  })

  test('says why it could not start', async () => {
    const exit = await spawnWatched('/no/such/program', [], how).exited
    expect(describeExit(exit, '')).toMatch(/could not be started.*ENOENT/)
  })

  test('keeps only the end of its stderr', async () => {
    const program = node(`console.error('noise '.repeat(100000) + 'the cause'); process.exitCode = 3`)
    const described = describeExit(await program.exited, program.stderrTail())
    expect(described).toMatch(/^exited with code 3, after printing: noise .* the cause$/)
    expect(described.length).toBeLessThan(2100)
  })
})

describe.concurrent('JSON-RPC over lines', () => {
  const answering = (reply: string) => {
    const program = node(`require('node:readline').createInterface(process.stdin).on('line', (line) => {
      const { id, params, error } = JSON.parse(line), say = (message) => console.log(JSON.stringify(message)); ${reply} })`)
    return { program, rpc: connectRpc('It', program, { notification() {} }) }
  }

  test('passes over stray lines', async () => {
    const { program, rpc } = answering(`console.log('Welcome!\\n[1]\\nnull\\n{"id":1}'); say({ id, result: params })`)
    expect(await rpc.request('echo', { text: 'a\u2028b' })).toEqual({ text: 'a\u2028b' })
    await program.close()
  })

  test("sends none of Unicode's line breaks bare", async () => {
    const { program, rpc } = answering(`say({ id, result: line })`)
    expect(await rpc.request('echo', { text: '\u2028\u2029\u0085' })).toContain('\\u2028\\u2029\\u0085')
    await program.close()
  })

  test('refuses a request that it does not know, and passes an error on', async () => {
    const { program, rpc } = answering(`say(error ? { id: 1, error } : { id: 'q', method: 'ask' })`)
    const error = await rpc.request('go', {}).catch((error) => error)
    expect(error).toBeInstanceOf(RpcError)
    expect(error).toMatchObject({ code: -32601, message: 'ask is not supported' })
    await program.close()
  })

  test('stops a program that prints nothing but garbage', async () => {
    const { rpc } = answering(`console.log('what?\\n'.repeat(1000))`)
    await expect(rpc.request('go', {})).rejects.toThrow(/does not speak the protocol.*what\?/)
  })

  test('fails present and later requests with the cause of death', async () => {
    const { rpc } = answering(`console.error('out of cheese'); process.exit(7)`)
    await expect(rpc.request('go', {})).rejects.toThrow('It exited with code 7, after printing: out of cheese')
    await expect(rpc.request('again', {})).rejects.toThrow('out of cheese')
  })

  test('gives up a request when its signal aborts', async () => {
    const { program, rpc } = answering('')
    const controller = new AbortController()
    const asked = rpc.request('go', {}, controller.signal)
    controller.abort(new Error('enough'))
    await expect(asked).rejects.toThrow('enough')
    await program.close()
  })
})
