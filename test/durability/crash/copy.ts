import { readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { copyFolder } from '../../support/copy-folder.ts'
import { SERVER } from '../../support/mcp-host.ts'
import { WINE } from '../../support/system.ts'

/** Installs a copy of the built program in `folder`, and returns its entry. */
export function copyOfBuild(folder: string) {
  const dist = dirname(SERVER)
  copyFolder(dist, join(folder, 'dist'))
  const [modules, copied] = [join(dist, '../node_modules'), join(folder, 'node_modules')]
  if (WINE) {
    // It has no links.
    const { packages } = JSON.parse(readFileSync(join(dist, 'build.json'), 'utf8'))
    for (const name of Object.keys(packages)) copyFolder(join(modules, name), join(copied, name))
  } else symlinkSync(modules, copied, 'junction')
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }')
  return join(folder, 'dist', 'server.js')
}
