import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import manifest from '../../package.json' with { type: 'json' }
import { runtimeStatus } from '../../src/daemon/control.ts'
import { errorCode } from '../../src/runtime/contract/errors.ts'
import { createWorld } from '../support/world.ts'
import { homeVariables } from '../support/system.ts'

const REPOSITORY = fileURLToPath(new URL('../..', import.meta.url))

function demo(env: Record<string, string>) {
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(
      process.execPath,
      ['--import', 'tsx', 'scripts/demo.ts'],
      { cwd: REPOSITORY, env },
      (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    )
  })
}

test('with no model set the demo says so, answers from the real files and leaves no runtime', async () => {
  const world = await createWorld()

  const { code, stdout, stderr } = await demo({ ...homeVariables(world.home), SUBAGENT_DATA_DIR: world.dataDir })

  expect({ code, stderr }).toEqual({ code: 0, stderr: '' })
  expect(stdout).toContain('scripted model on loopback')
  expect(stdout).toContain(`reports:\n    > This is subagent-mcp ${manifest.version}.`)
  expect(stdout).toContain(Object.keys(manifest.dependencies).join(', '))
  expect(stdout).toMatch(/The tools are .*send_message/)
  expect(stdout).toContain(`${errorCode.options.join(', ')}.`)
  expect(stdout).toMatch(/"error codes", ready \(completed\), spawn, child of sa_/)
  expect(stdout.split('Stopped the server and its runtime')[1]).toContain(`It needs Node ${manifest.engines.node}.`)
  const [reading, fixing] = stdout.split('== 3.')
  expect(fixing).toMatch(
    /Skipped, because|Check passed \(run 2 times\).*Conflicts:.*Landed.*\$ node test.js\n2 tests passed/s,
  )
  expect(world.logs()).toHaveLength(3)
  for (const id of new Set(reading.match(/sa_\w+/g)))
    expect(world.events(id)[2]).toMatchObject({ sandbox: 'read-only' })
  expect(await runtimeStatus(world.dataDir)).toEqual({ running: false })
})

test("the demo uses the user's model, and fails when that does", async () => {
  const world = await createWorld({
    script: () => ({ text: 'Half\u001b[2J', after: 'break' }),
    settings: { limits: { maxOutageSeconds: 0 } },
  })

  const { code, stdout, stderr } = await demo(world.env)

  expect(code).toBe(1)
  expect(stdout).toContain('compatible/scripted, from SUBAGENT_MODEL')
  expect(stdout).toContain('> Half [2J')
  expect(stderr).toMatch(/The demo failed: sa_\w+ ended as "error"/)
  expect(await runtimeStatus(world.dataDir)).toEqual({ running: false })
})
