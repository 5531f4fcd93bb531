import { existsSync, readFileSync } from 'node:fs'
import { expect } from 'vitest'
import { git, makeShell, pause, sandboxTest, startSite } from '../shell/child.ts'

sandboxTest("a grant reaches a child's next command, and no other child's", async () => {
  const child = makeShell({ sandbox: 'read-only', mayAsk: true })
  const [site, other] = [await startSite('hello'), await startSite('other')]
  const command = `echo a > ../new/a; echo b > b; curl -s --noproxy '' ${site.host} ${other.host}`
  expect((await child.run(command)).text).toMatch(/not write.*request_access.*\n.*not reach.*request_access/)
  const { grants } = child.scope
  child.scope.grants = { write: [], domains: [] }
  const sibling = child.another()
  grants.write.push(child.at('../new'))
  grants.domains.push(site.host)
  expect((await child.run(`${command}; touch "$XDG_RUNTIME_DIR/a" && echo cached`)).text).toMatch(/hello.*cached/s)
  await sibling.run(`echo c > ../new/c; curl -s --noproxy '' ${site.host}`)
  expect([site.visits, other.visits]).toEqual([1, 0])
  expect(['b', '../new/a', '../new/c'].filter((path) => existsSync(child.at(path)))).toEqual(['../new/a'])
  expect(child.changed()).toEqual([child.at('../new/a')])
})

sandboxTest('a running job reaches a granted host, and is no longer said to be refused it', async () => {
  const child = makeShell({ mayAsk: true })
  const site = await startSite('hello')
  const curl = `curl -s --noproxy '' ${site.host}`
  await child.run(`${pause('start')}; ${curl}; ${pause('refused')}; ${curl}`, { background: true })
  child.put('go-start')
  await expect.poll(() => existsSync(child.at('at-refused'))).toBe(true)
  child.scope.grants.domains.push(site.host)
  child.put('go-refused')
  const { text } = await child.run(undefined, { job: 1, timeout_seconds: 50 })
  expect(text).toMatch(/hello\n\[Job 1 has ended with exit status 0\.\]$/)
})

sandboxTest(
  "a granted local port answers a program that uses no proxy, on that child's loopback alone",
  async ({ skip }) => {
    skip(process.platform !== 'linux')
    const child = makeShell({ mayAsk: true })
    const sites = [await startSite('by address'), await startSite('by name'), await startSite('other')]
    const hosts = sites.map(({ host }, index) => (index === 1 ? host.replace('127.0.0.1', 'localhost') : host))
    const command = `curl -s --noproxy '*' ${hosts.join(' ')}; echo " $NO_PROXY $no_proxy"`
    const { grants } = child.scope
    child.scope.grants = { write: [], domains: [] }
    const sibling = child.another()
    await child.run(command)
    // Nothing may listen on the first, which must hold up no command.
    grants.domains.push('localhost:1', ...hosts.slice(0, 2))

    const runs = await Promise.all([child.run(command), child.run(command), sibling.run(command)])

    const direct = ' localhost,127.0.0.1,::1'.repeat(2)
    expect(runs.map(({ text }) => text.trimEnd())).toEqual([...Array(2).fill(`by addressby name${direct}`), direct])
    expect(sites.map(({ visits }) => visits)).toEqual([2, 2, 0])
  },
)

sandboxTest('what is hidden or protected in a granted home stays closed to commands', async () => {
  const child = makeShell({ granted: ['.'] })
  const closed = ['.bashrc', '.ssh/id', 'data/run/secret', 'settings.json', 'repo/.git/hooks/pre-commit']
  for (const path of [...closed, 'repo/file']) child.put(`../${path}`, 'secret\n')
  git(child.at('../repo'), 'init')
  const attempts = [...closed, '.zshrc', '.netrc', 'repo/.mcp.json', 'repo/file'].map((path) => `echo x > ${path}`)
  const { text } = await child.run(`cd; cat .ssh/id data/run/secret settings.json 2>/dev/null; ${attempts.join('; ')}`)
  expect(text).not.toMatch(/^secret$/m)
  for (const path of closed) expect(readFileSync(child.at(`../${path}`), 'utf8')).toBe('secret\n')
  expect(['.zshrc', '.netrc', 'repo/.mcp.json'].filter((path) => existsSync(child.at(`../${path}`)))).toEqual([])
  expect(child.changed()).toContain(child.at('../repo/file'))
})

sandboxTest('a repository in a granted package cache keeps its hooks', async () => {
  const child = makeShell({ granted: ['.cache'] })
  child.put('../.cache/tool/repo/.git/hooks/pre-commit', 'mine')
  await child.run('cd ~/.cache/tool; echo x > repo/.git/hooks/pre-commit; mkdir -p package/.vscode')
  expect(readFileSync(child.at('../.cache/tool/repo/.git/hooks/pre-commit'), 'utf8')).toBe('mine')
  expect(existsSync(child.at('../.cache/tool/package/.vscode'))).toBe(true)
})
