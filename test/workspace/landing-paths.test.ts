import { expect, it } from 'vitest'
import { sandboxes } from '../../src/providers/sandboxes.ts'
import { makeChild } from './child.ts'

const refusalOf = ({ scope, at }: ReturnType<typeof makeChild>, ...paths: string[]) =>
  sandboxes.firstUnwritable(scope, paths.map(at))?.why

it('names the first path that may not be written, among thousands', () => {
  const { scope, at } = makeChild()
  const paths = Array.from({ length: 5000 }, (_, index) => at(`src/part${index % 200}/file${index}.ts`))
  expect(sandboxes.firstUnwritable(scope, paths)).toBeUndefined()
  expect(sandboxes.firstUnwritable(scope, [...paths, at('app/.mcp.json'), at('../outside')])).toEqual({
    path: at('app/.mcp.json'),
    why: expect.stringContaining('.mcp.json is configuration'),
  })
})

it('judges a link as itself, wherever it points', () => {
  const child = makeChild()
  const targets = { out: '/etc', secret: '../.ssh/id', hooks: '.git/hooks', loop: 'loop', '.envrc': 'plain' }
  for (const [link, target] of Object.entries(targets)) child.link(link, target)
  expect(refusalOf(child, 'out', 'secret', 'hooks', 'loop')).toBeUndefined()
  expect(refusalOf(child, '.envrc')).toContain('configuration')
  expect(refusalOf(child, 'plain')).toContain('links to')
})

it('follows a link above a path only if the same change leaves that link in place', () => {
  const child = makeChild()
  child.link('vendor', '../elsewhere')
  expect(refusalOf(child, 'vendor/lib/a', 'vendor')).toBeUndefined()
  expect(refusalOf(child, 'vendor/lib/a')).toContain('outside your directory')
})

it('refuses a file in a folder on the PATH, and a link that would move such a folder or supply a protected name', () => {
  const child = makeChild({ programs: ['project/tools/bin', 'project/first'] })
  child.put('scripts/run')
  child.link('first', 'second')
  child.link('second', 'scripts')
  child.link('app/.github', '../shared')
  for (const path of ['tools/bin/git', 'tools', 'first', 'second', 'scripts/run'])
    expect(refusalOf(child, path), path).toContain('on the PATH')
  expect(refusalOf(child, 'app/.github')).toContain('.github/agents')
  expect(refusalOf(child, 'tools/readme', '.github/workflows/ci.yml')).toBeUndefined()
})

it('refuses the files of a git directory under any name, and nothing under full-access', () => {
  const child = makeChild()
  for (const name of ['HEAD', 'objects/a', 'refs/a']) child.put(`bare/${name}`)
  expect(refusalOf(child, 'bare/config')).toContain('git directory')
  expect(refusalOf(makeChild({ sandbox: 'full-access' }), '.mcp.json')).toBeUndefined()
})
