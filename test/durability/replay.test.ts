import { basename } from 'node:path'
import { expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { echo, stage, workflowsOf } from '../workflow/support.ts'
import { boot, eventsIn, imageOf, intercept, logIn, pathsIn } from './support.ts'

const SCRIPT = `const order = []
  await parallel(['slow', 'quick'].map((name) => async () => order.push(await agent(name))))
  log('both')
  return agent(order.join())`

test('after a crash at any write, a workflow goes on in the logged order and repeats no call', async () => {
  const quickIsIn = gate()
  const { world, run } = await stage({
    script: (request) => (request.input === 'slow' ? quickIsIn.pass().then(() => echo(request)) : echo(request)),
  })
  const images: string[] = []
  const restore = intercept('writeFileSync', (real, file, data, ...rest) => {
    real(file, data, ...rest)
    if (String(data).includes('"call-ended"')) quickIsIn.open()
    if (/"type":"(header|call|settled|received|delivered|script-line|structured)/.test(String(data)))
      images.push(imageOf(world))
  })
  const { agent_id: id } = await run(SCRIPT)
  restore()
  const begun = images.filter((image) => logIn(image, id))
  expect(begun.length).toBeGreaterThan(15)

  for (const dataDir of begun) {
    const hadQuickFirst = eventsIn(logIn(dataDir, id)).some(({ type }) => type === 'call-ended')
    const { runtime, connect } = await boot(world, { dataDir })
    const { structured } = await workflowsOf((await connect()).service).settled(id)
    await runtime.close()

    const steps = pathsIn(dataDir).filter((path) => /^sa_\w+\.jsonl$/.test(basename(path)) && !path.includes(id))
    expect(steps.map((log) => eventsIn(log).filter(({ type }) => type === 'settled').length)).toEqual([1, 1, 1])
    expect(structured).toMatch(hadQuickFirst ? 're: re: quick,re: slow' : /^re: re: \w+,re: \w+$/)
    expect(eventsIn(logIn(dataDir, id)).filter(({ type }) => type === 'script-line')).toHaveLength(1)
  }
})

test('after a crash in a resumed run, what it has reused still counts against no limit', async () => {
  const { world, run } = await stage({ settings: { limits: { maxWorkflowAgents: 2 } } })
  const { agent_id: id } = await run(`for (const n of '1234') await agent(n)`)
  let dataDir = ''
  world.model.script = (request) => {
    dataDir ||= imageOf(world)
    return echo(request)
  }
  await run({ resumeFrom: id })

  const { connect } = await boot(world, { dataDir })

  expect(await workflowsOf((await connect()).service).settled(id)).toMatchObject({
    stop_reason: 'completed',
    workflow: { ran: 2, reused: 2 },
  })
})
