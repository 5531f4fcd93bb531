import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { dirname, join } from 'node:path'
import { onTestFinished } from 'vitest'
import type { World } from '../support/world.ts'

/** An npm registry on loopback. Not on 127.0.0.1, which a sandboxed command would take for its own. */
export async function startRegistry(world: World) {
  const files = new Map<string, string | Buffer>()
  const server = createServer(({ url = '' }, response) => {
    const body = files.get(url)
    response
      .writeHead(body ? 200 : 404, typeof body === 'string' ? { 'content-type': 'application/json' } : {})
      .end(body)
  })
  await once(server.listen(0, '127.0.0.2'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const host = `127.0.0.2:${(server.address() as AddressInfo).port}`
  const url = `http://${host}`

  function publishFolder(folder: string): void {
    const manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
    const { name, version } = manifest
    const tarball = execFileSync('tar', ['-c', '-I', 'gzip -1', '-C', folder, '--transform', 's,^.,package,', '.'], {
      maxBuffer: Infinity,
    })
    const path = `/${name}/-/${name}-${version}.tgz`
    const dist = { tarball: url + path, integrity: `sha512-${createHash('sha512').update(tarball).digest('base64')}` }
    const time = { [version]: '2020-01-01T00:00:00.000Z' }
    const versions = { [version]: { ...manifest, dist } }
    files.set(path, tarball)
    files.set(`/${name}/${version}`, JSON.stringify(versions[version]))
    files.set(`/${name}`, JSON.stringify({ name, 'dist-tags': { latest: version }, versions, time }))
  }

  /** A package that exports its name, and has a program that prints it. */
  function publish(name: string, more: object = {}): void {
    const folder = join(world.root, 'published', name)
    world.write(join(folder, 'index.js'), `module.exports = '${name}'`)
    world.write(join(folder, 'bin.js'), `#!/usr/bin/env node\nconsole.log('ran ${name}')`)
    const manifest = JSON.stringify({ name, version: '1.0.0', bin: { [name]: 'bin.js' }, ...more })
    publishFolder(dirname(world.write(join(folder, 'package.json'), manifest)))
  }

  return { host, url, files, publish, publishFolder }
}
