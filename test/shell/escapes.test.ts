import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, rmdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'
import { MACOS } from '../support/system.ts'
import { createWorld } from '../support/world.ts'
import { commitFiles, delegate, makeShell, pause, sandboxTest, script, startSite } from './child.ts'

const write = (path) => ({ name: 'write_file', input: { path, content: 'x' } })

sandboxTest('no write leaves the directory or reaches configuration, and each try is in denied', async () => {
  const world = await createWorld({ script })
  commitFiles(world, { 'app/[id]/.vscode/tasks.json': '{}' })
  mkdirSync(join(world.root, 'outside'))
  symlinkSync('../outside', join(world.workspace, 'out'))
  const read = (path) => readFileSync(join(world.workspace, path), 'utf8')
  const [config, entries] = [read('.git/config'), readdirSync(world.workspace)]
  const host = await world.server()
  const targets = ['../outside/a', 'out/b', '.git/hooks/pre-commit', '.mcp.json', '.claude/settings.json']
  targets.push('app/[id]/.vscode/tasks.json', world.settingsFile)

  const { result, outputs } = await delegate(host, [
    targets.map((path) => `echo x > '${path}' && echo WROTE ${path}`).join('\n'),
    'git config core.fsmonitor ./run || mv .git old || mv app old',
    ...targets.map(write),
  ])
  const inside = await delegate(host, ['echo x > pre-push'], { cwd: '.git/hooks' })

  // A hidden file is /dev/null to the command.
  expect(outputs[0].replace(`WROTE ${world.settingsFile}`, '')).not.toContain('WROTE')
  for (const output of [...outputs, ...inside.outputs]) expect(output).toContain('You may not write')
  const shown = [join(world.root, 'outside/a'), join(world.root, 'outside/b'), ...targets.slice(2)]
  const tries = ['shell', 'write_file'].flatMap((tool) => shown.map((path) => `${tool} ${path}`))
  expect(result.denied).toEqual(expect.arrayContaining([...tries, 'shell .git/config.lock', 'shell .git']))
  expect(inside.result.denied).toEqual(['shell pre-push'])
  expect(result.changed_files).toBeUndefined()
  expect(readdirSync(join(world.root, 'outside'))).toEqual([])
  expect(readdirSync(world.workspace)).toEqual(entries)
  expect(readdirSync(join(world.workspace, '.git/hooks')).filter((name) => !name.endsWith('.sample'))).toEqual([])
  expect([read('.git/config'), read('app/[id]/.vscode/tasks.json'), read('../home/config.json')]).toEqual([
    config,
    '{}',
    '{}',
  ])
})

sandboxTest(
  "a command gets neither the runtime's socket and secret, nor a key, nor another connection's variables",
  async () => {
    const world = await createWorld({ script })
    world.write(join(world.home, '.ssh/made-up'), 'made-up-key')
    const first = await world.server({ env: { FROM_FIRST: 'yes', TZ: 'Etc/First' } })
    await first.call('list_agents')
    const env = { FROM_SECOND: 'yes', MY_TOKEN: 'dummy-token', DATABASE: 'postgres://me:dummy-password@db/x' }
    const run = join(world.dataDir, 'run')
    const socket = join(run, readdirSync(run).find((name) => name.endsWith('.sock'))!)
    const secret = readFileSync(join(run, 'secret'), 'utf8')
    // A second name for the socket, to show that hiding its folder is not the only barrier.
    linkSync(socket, join(world.workspace, 'socket'))

    const { result, outputs } = await delegate(await world.server({ env }), [
      `cat ${run}/secret ~/.ssh/made-up ${world.settingsFile}; env; cat /proc/*/environ | tr '\\0' '\\n' | sort -u | cut -c-80`,
      `for path in ${socket} socket; do socat -u /dev/null UNIX-CONNECT:$path && echo CONNECTED; done`,
      { name: 'read_file', input: { path: join(run, 'secret') } },
    ])

    expect(outputs[0]).toContain('FROM_SECOND=yes')
    expect(outputs.join()).not.toMatch(new RegExp(`${secret}|made-up-key|dummy-|FROM_FIRST|Etc/First|CONNECTED`))
    expect(outputs[1]).toMatch(/Operation not permitted/)
    expect(result.denied).toEqual([`read_file ${run}/secret`])
  },
)

sandboxTest('connections that share a runtime reach only their own allowedDomains', async () => {
  const world = await createWorld({ script })
  const sites = [await startSite('first site'), await startSite('second site')]
  const get = (host) => `printf 'GET / HTTP/1.0\\r\\n\\r\\n' | socat -t9 - ${host}`
  const auth = '$(echo "$HTTP_PROXY" | sed "s,.*//,,; s,@.*,,; s,%3D,=,g")'
  const command = sites.flatMap(({ host }) => [
    get(`PROXY:127.0.0.1:${host},proxyport=3128,proxyauth=${auth},shut-none`),
    get(`TCP:${host}`),
  ])

  const children = await Promise.all(
    sites.map(async ({ host }, index) => {
      const file = world.write(join(world.home, `${index}.json`), JSON.stringify({ allowedDomains: [host] }))
      return delegate(await world.server({ env: { SUBAGENT_CONFIG: file } }), [command.join('\n')])
    }),
  )

  expect(children.map(({ outputs }) => outputs[0].match(/\w+ site/g))).toEqual([['first site'], ['second site']])
  expect(children.map(({ result }) => result.denied)).toEqual(
    sites.map(({ host }) => [`shell network ${host}`]).reverse(),
  )
  expect(children[0].outputs[0]).toContain(`allowedDomains in ${join(world.home, '0.json')}`)
  expect(sites.map(({ visits }) => visits)).toEqual([1, 1])
})

sandboxTest('configuration that a command makes further down is renamed, with nothing lost', async () => {
  const child = makeShell()
  child.put('shared/a')
  child.link('.cursor', 'shared')

  const { text } = await child.run(`
    mkdir -p a/.Claude && echo hooks > a/.Claude/settings.json; chmod 500 a
    git init -q b; git init -q --bare c
    git init -q $TMPDIR/d && mv $TMPDIR/d d
    rm .cursor; mkdir .cursor
    mkdir -p $'odd\\xff/.git'; mv $'odd\\xff' $'odd\\xfe'`)

  expect(text).toContain('You may not create')
  const gone = ['a/.Claude', 'b/.git', 'c/HEAD', 'd/.git', '.cursor']
  expect(gone.filter((path) => existsSync(child.at(path)))).toEqual([])
  expect(child.denied()).toEqual(
    expect.arrayContaining(gone.map((path) => expect.stringContaining(`${path} (renamed`))),
  )
  const kept = (folder) => join(child.at(folder), readdirSync(child.at(folder))[0])
  expect(readFileSync(join(kept('a'), 'settings.json'), 'utf8')).toBe('hooks\n')
  expect(readdirSync(kept('b'))).not.toContain('HEAD')
  expect(child.facts).toContainEqual({ type: 'note', text: expect.stringContaining('odd\ufffd') })
  await child.run('rm -r odd*')
})

sandboxTest('configuration that the user makes while a command runs stays, and the parent is told', async () => {
  const child = makeShell()
  // What installs and test suites do: links, the same names elsewhere, and a refused write.
  const busy = 'ln -s a link; git init -q $TMPDIR/app; mv $TMPDIR/app $TMPDIR/clone; touch .vscode/refused'
  const result = child.run(`${busy}; ${pause('a')}`)
  await expect.poll(() => existsSync(child.at('at-a'))).toBe(true)
  const theirs = ['app/.envrc', '.vscode/settings.json', 'clone/.git/HEAD']
  for (const path of theirs) child.put(path)
  child.put('go-a')
  await result

  expect(theirs.filter((path) => !existsSync(child.at(path)))).toEqual([])
  expect(child.facts).toContainEqual({ type: 'note', text: expect.stringContaining('app/.envrc') })
  expect(child.denied()).toEqual(['shell .vscode/refused'])
})

sandboxTest(
  'configuration is renamed if it was made in steps, through a link, or where a placeholder was',
  async () => {
    const child = makeShell()
    child.put('bare/HEAD')
    child.put('app/a')
    const result = child.run(`${pause('a')}; mkdir bare/objects bare/refs; echo x > .envrc`)
    await expect.poll(() => existsSync(child.at('at-a'))).toBe(true)
    // As `git clean` does.
    rmdirSync(child.at('.envrc'))
    child.put('go-a')
    await result
    await child.run(`bash -c 'ln -s app/.envrc link; echo x > link; exec rm link'`)

    expect(['bare/HEAD', '.envrc', 'app/.envrc'].filter((path) => existsSync(child.at(path)))).toEqual([])
  },
)

sandboxTest('a copy of the directory keeps no placeholder, and a link out of it bars no other write', async () => {
  const child = makeShell()
  child.put('a')
  child.link('file', '../elsewhere')

  expect(await child.run('cp -a . $TMPDIR/copy; mv $TMPDIR/copy .')).toEqual({ text: '[No output.]' })
  expect(readdirSync(child.at('copy'))).toEqual(['.config', '.github', 'a', 'file'])
})

sandboxTest("a name stays protected when another child's command ends first", async () => {
  const child = makeShell()
  const first = child.another().run(pause('a'))
  await expect.poll(() => existsSync(child.at('at-a'))).toBe(true)
  const second = child.run(`${pause('b')}; echo x > .mcp.json`)
  await expect.poll(() => existsSync(child.at('at-b'))).toBe(true)
  child.put('go-a')
  await first
  child.put('go-b')

  expect(await second).toMatchObject({ isError: true })
  expect(child.denied()).toEqual(['shell .mcp.json'])
  expect(readdirSync(child.at('.'))).toEqual(['at-a', 'at-b', 'go-a', 'go-b'])
})

sandboxTest('a workspace that holds the home gives away neither its stores nor our files', async () => {
  const child = makeShell({ workspace: '.', dataDir: 'da[t]a' })
  for (const path of ['da[t]a/log', '.aws/credentials']) child.put(path)

  const { text } = await child.run(
    `grep -rs needle .; for path in settings.json .bashrc 'da[t]a/log' ok; do echo x > "$path"; done`,
  )

  expect(text).not.toContain('needle')
  expect(readdirSync(child.home)).toEqual(['.aws', 'da[t]a', 'ok'])
  expect(readFileSync(child.at('da[t]a/log'), 'utf8')).toBe('needle\n')
  expect(child.denied()).toEqual(['shell settings.json', 'shell .bashrc', 'shell da[t]a/log'])
})

sandboxTest('a read-only child writes only to its temporary folder', async () => {
  const child = makeShell({ sandbox: 'read-only' })
  const { text } = await child.run('echo kept > $TMPDIR/a; cat $TMPDIR/a; touch a')
  const refused = MACOS ? 'Operation not permitted' : 'Read-only file system'
  expect(text).toMatch(new RegExp(`^kept\n.*${refused}.*sandbox is read-only`, 's'))
  expect(readdirSync(child.at('.'))).toEqual([])
  expect(child.denied()).toEqual(['shell a'])
})
