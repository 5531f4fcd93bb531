import { randomUUID } from 'node:crypto'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import type { Launch, Outcome, Turn } from '../../src/index.ts'
import { boot } from '../durability/support.ts'
import { createWorld } from '../support/world.ts'
import { puppet } from './stage.ts'

const SERVERS = ['a', 'b', 'c']
const kinds = [
  'send',
  'send',
  'steer',
  'steer',
  'redirect',
  'withdraw',
  'step',
  'ask',
  'finish',
  'fail',
  'stop',
] as const
const actions = fc.array(
  fc.record({ kind: fc.constantFrom(...kinds), server: fc.constantFrom(...SERVERS), pick: fc.nat(9) }),
  { minLength: 20, maxLength: 30 },
)

interface Message {
  id: string
  text: string
  server: string
  isAhead: boolean
}

/** One child of the root, as the rules see it. */
class Model {
  inbox: Message[] = []
  /** What reached it, in order. */
  read: string[] = []
  /** How many settlements each server is due. */
  due: Record<string, number> = { a: 0, b: 0, c: 0 }
  isWorking = false
  isAsking = false
  private senders = new Set<string>()

  accept(message: Message, interrupts: boolean): void {
    const answers = this.isAsking
    const isAhead = message.isAhead || answers
    const ahead = this.inbox.filter((each) => each.isAhead).length
    this.isAsking = false
    this.inbox.splice(isAhead ? ahead : this.inbox.length, 0, { ...message, isAhead })
    for (const { server } of this.isWorking ? [message] : this.inbox) this.senders.add(server)
    if (interrupts || !this.isWorking) this.next()
    else if (answers) this.step()
  }

  step(): void {
    while (this.inbox[0]?.isAhead) this.read.push(`${this.inbox.shift()?.text} in the turn`)
  }

  next(): void {
    const message = this.inbox.shift()
    if (!message) return this.settle()
    this.read.push(`${message.text} on the keys of ${message.server}`)
    this.isWorking = true
    this.isAsking = false
  }

  settle(): void {
    this.isWorking = false
    for (const server of this.senders) this.due[server] += 1
    this.senders.clear()
  }
}

/** A driver that reads steers at a step, and after it has asked. */
function player() {
  let open: { launch: Launch; turn: Turn; end: (outcome: Outcome) => void } | undefined
  const self = {
    read: [] as string[],
    get isOpen() {
      return open !== undefined
    },
    step() {
      for (const { id, text } of open?.turn.steers.waiting() ?? []) {
        open?.turn.steers.delivered(id)
        self.read.push(`${text} in the turn`)
      }
    },
    async ask(output: string) {
      const { launch, turn } = open!
      const report = launch.tools().find(({ name }) => name === 'report')!
      const { structured, notices, text } = await report.call({ output, wait: true }, { signal: turn.signal })
      turn.record({ type: 'tool-result', id: output, name: 'report', text, notices })
      if (open?.turn !== turn) return
      if (typeof structured?.answer === 'string') self.read.push(`${structured.answer} in the turn`)
      self.step()
    },
    end: (stopReason: Outcome['stopReason']) => open?.end({ stopReason, output: 'done' }),
    run: (launch: Launch, turn: Turn) =>
      new Promise<Outcome>((resolve) => {
        self.read.push(`${turn.input?.split('\n').at(-1)} on the keys of ${launch.context.server}`)
        open = { launch, turn, end: (outcome) => ((open = undefined), resolve(outcome)) }
        turn.signal.addEventListener('abort', () => self.end('aborted'))
      }),
  }
  return self
}

test('random steers, questions and withdrawals from several servers do what a model of the rules does', async () => {
  const { runtime, connect } = await boot(await createWorld({ settings: { provider: 'random' } }))
  const driver = player()
  runtime.registry.register({
    ...puppet('random').provider,
    driver: { name: 'random', canSteer: true, open: (launch) => ({ run: (turn) => driver.run(launch, turn) }) },
  })
  const roots = Object.fromEntries(await Promise.all(SERVERS.map(async (name) => [name, await connect(name)] as const)))
  const rowOf = async (agentId: string) => (await roots.a.service.collect({ about: [agentId] })).running.at(0)

  const property = fc.asyncProperty(actions, async (some) => {
    const model = new Model()
    driver.read = []
    const agentId = await roots.a.start('first')
    model.accept({ id: '', text: 'first', server: 'a', isAhead: false }, false)
    const actual = async () => {
      const row = await rowOf(agentId)
      return [driver.read, driver.isOpen, row !== undefined, row?.waitingFor === 'answer']
    }
    const agree = () => {
      const { read, isWorking, isAsking } = model
      return expect.poll(actual, { interval: 1 }).toEqual([read, isWorking, isWorking, isWorking && isAsking])
    }

    for (const [index, { kind, server, pick }] of some.entries()) {
      await agree()
      const { service } = roots[server]
      const text = `m${index}`
      if (kind === 'send' || kind === 'steer' || kind === 'redirect') {
        const steer = kind === 'steer' || (kind === 'redirect' && pick % 2 === 0)
        const interrupt = kind === 'redirect'
        const { messageId } = await service.send({ callId: randomUUID(), agentId, message: text, steer, interrupt })
        model.accept({ id: messageId, text, server, isAhead: steer }, interrupt)
      } else if (kind === 'withdraw') {
        const [message] = model.inbox.splice(pick % model.inbox.length, 1)
        if (message) await service.withdraw({ agentId, messageId: message.id })
      } else if (!model.isWorking) continue
      else if (kind === 'stop') {
        await service.interrupt({ agentId })
        model.settle()
      } else if (kind === 'fail') {
        driver.end('error')
        model.next()
      } else if (model.isAsking) continue
      else if (kind === 'ask') {
        void driver.ask(text)
        model.isAsking = true
      } else if (kind === 'step') {
        driver.step()
        model.step()
      } else {
        driver.end('completed')
        model.next()
      }
    }
    await agree()
    await roots.a.service.interrupt({ agentId })
    model.settle()
    await agree()

    for (const server of SERVERS) {
      const heard = await roots[server].hear()
      expect(heard.filter(({ source }) => source === 'subagent-settled')).toHaveLength(model.due[server])
      expect(new Set(heard.map(({ notice_id }) => notice_id)).size).toBe(heard.length)
    }
  })
  await fc.assert(property, { seed: 7, numRuns: 8, endOnFailure: true })
})
