import { execFile } from 'node:child_process'
import { expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { SERVER } from '../support/mcp-host.ts'
import { createWorld, type World } from '../support/world.ts'

const SCRIPT = `phase('Ask')
const answers = await parallel(args.map((word) => () => agent(\`Grüße,
\${word}\`)))
log('all asked')
return answers`

const echoing = () => createWorld({ script: ({ input }) => input })

function command({ workspace, env }: World, args: string[], input = '') {
  let interrupt = () => {}
  const ended = new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(
      process.execPath,
      [SERVER, 'workflow', ...args],
      { cwd: workspace, env },
      (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    )
    child.stdin?.end(input)
    interrupt = () => void child.kill('SIGINT')
  })
  return Object.assign(ended, { interrupt })
}

test('a file runs with its value on stdout and its progress on stderr, and resumes however it is saved', async () => {
  const world = await echoing()
  world.write('ask.js', SCRIPT)
  world.write('windows.js', Buffer.from(`\ufeff${SCRIPT.replaceAll('\n', '\r\n')}`, 'utf16le'))
  world.write('args.json', '\ufeff["a", "b", "c"]')

  const { code, stdout, stderr } = await command(world, ['ask.js', '--args', '["a","b"]', '-d', 'Greetings'])
  const [id] = /sa_\w+(?= "Greetings" ended)/.exec(stderr) ?? ['']
  const resumed = await command(world, ['windows.js', '--resume-from', id.slice(3, 9), '--args', 'args.json', '--json'])

  expect([code, JSON.parse(stdout)]).toEqual([0, ['Grüße,\na', 'Grüße,\nb']])
  expect(stderr).toMatch(/Ask[^]*all asked[^]*2 ran, 0 failed/)
  expect(stderr).not.toContain('\x1b')
  expect(JSON.parse(resumed.stdout)).toMatchObject({ agent_id: id, result: { workflow: { ran: 1, reused: 2 } } })
})

test('stdin is the args or the script, a bare word is a saved name, and a string is printed as it is', async () => {
  const world = await echoing()
  world.write('.claude/workflows/echo.js', 'return args')
  world.write('echo', 'return "the file"')

  expect(await command(world, ['echo'], '42')).toMatchObject({ code: 0, stdout: '42\n' })
  expect(await command(world, ['echo', '--args', '-'], '{"a":1}')).toMatchObject({ stdout: '{\n  "a": 1\n}\n' })
  expect(await command(world, ['-'], 'throw new Error("No luck")')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('No luck'),
  })
  const { stdout: id } = await command(world, ['./echo', '--background'])
  expect((await world.cli(['wait', id.trim()])).stdout).toContain('the file')
})

test('a wrong script or argument is refused with its place, and nothing is created', async () => {
  const world = await echoing()
  world.write('broken.js', 'log(1)\r\n\r\nconst = 2\r\n')
  world.write('latin.js', Buffer.from(SCRIPT, 'latin1'))
  world.write('plain', 'return 1')
  const cases: [string[], RegExp, string?][] = [
    [['broken.js'], /broken\.js.*line 3/],
    [['latin.js'], /Line 2 of latin\.js is not UTF-8/],
    [['absent.js'], /absent\.js cannot be read/],
    [['plain'], /write \.\/plain/],
    [['./plain', '--args', '{a:1}'], /--args is not JSON/],
    [['./plain', '--args', '1'], /Both --args and stdin/, 'piped'],
    [[], /Give a script file/],
  ]

  for (const [args, message, input] of cases)
    expect(await command(world, args, input)).toMatchObject({ code: 1, stderr: expect.stringMatching(message) })
  expect(world.logs()).toEqual([])
})

test('Ctrl-C stops the steps, and the command that it prints repeats none that had finished', async () => {
  const held = gate()
  const world = await createWorld({ script: ({ input }) => (input === 'slow' ? held.pass().then(() => input) : input) })
  world.write('two.js', 'return [await agent("quick"), await agent("slow")]')
  const running = command(world, ['two.js'])
  await held.reached

  running.interrupt()
  const { code, stderr } = await running
  held.open()

  expect(code).toBe(130)
  const [, words = ''] = /subagent-mcp workflow (.*)/.exec(stderr) ?? []
  expect(JSON.parse((await command(world, words.split(' '))).stdout)).toEqual(['quick', 'slow'])
  expect(world.model.requests.map(({ input }) => input)).toEqual(['quick', 'slow', 'slow'])
})
