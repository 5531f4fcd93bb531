import { cpSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { crc32 } from 'node:zlib'

const HASH = /-[A-Z0-9]{8}(?=\.js\b)/g

/** A round's own install of the build whose entry is `server`. */
export function installOf(server: string, folder: string) {
  const [from, dist] = [dirname(server), join(folder, 'dist')]
  let builds = 0
  const install = {
    entry: join(dist, 'server.js'),
    builds: () => builds,
    remove: () => rmSync(folder, { recursive: true, force: true }),
    /** The same code as a newer build, in which no chunk has the name that it had. */
    build() {
      const renamed = (text: string) => text.replace(HASH, `$&${builds}`)
      builds++
      install.remove()
      mkdirSync(folder)
      cpSync(join(from, '../package.json'), join(folder, 'package.json'))
      symlinkSync(realpathSync(join(from, '../node_modules')), join(folder, 'node_modules'), 'junction')
      cpSync(from, dist, { recursive: true, filter: (path) => !path.endsWith('.js') })
      for (const name of readdirSync(from, { recursive: true, encoding: 'utf8' }))
        if (name.endsWith('.js'))
          writeFileSync(join(dist, renamed(name)), renamed(readFileSync(join(from, name), 'utf8')))
      const manifest = JSON.parse(renamed(readFileSync(join(from, 'build.json'), 'utf8')))
      for (const name of Object.keys(manifest.files)) manifest.files[name] = crc32(readFileSync(join(dist, name)))
      writeFileSync(join(dist, 'build.json'), JSON.stringify(manifest))
    },
  }
  install.build()
  return install
}

export type Install = ReturnType<typeof installOf>
