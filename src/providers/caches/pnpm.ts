// Lets pnpm read the user's store and write one of the child's own. pnpm rebuilds a node_modules that was installed from
// another store than the one it is given, so the store must keep its name.

import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { programAt } from '../../runtime/util/find-program.ts'
import { withAncestors } from '../../runtime/util/paths.ts'
import { programFolders } from '../../runtime/util/program-folders.ts'
import { mirror, type Treatment } from './mirror.ts'
import type { Place } from './place.ts'
import { smallText } from './small-text.ts'

const MARKS = ['pnpm-lock.yaml', 'pnpm-workspace.yaml', 'node_modules/.modules.yaml']
const OTHER_LOCKS = ['package-lock.json', 'yarn.lock', 'bun.lock', 'bun.lockb']

/**
 * A pnpmfile for pnpm 9 and 10, which do all work on packages in the store through messages to worker threads. It has
 * no hooks, which would put a checksum into the lockfile.
 */
function pnpmfile(stores: { named: string; users: string; own: string }): string {
  return `const fs = require('node:fs')
const { Worker } = require('node:worker_threads')
const { named, users, own } = ${JSON.stringify(stores)}
const to = (store, value) =>
  typeof value === 'string' && (value + '/').startsWith(named + '/') ? store + value.slice(named.length) : value
const fileIn = (folder, { integrity, mode }) => {
  const hex = Buffer.from(integrity.slice(integrity.indexOf('-') + 1), 'base64').toString('hex')
  return [folder, 'files', hex.slice(0, 2), hex.slice(2) + (mode & 0o111 ? '-exec' : '')].join('/')
}
function storeFor({ type, filesIndexFile, filesResponse, storeDir }) {
  if (type === 'readPkgFromCafs') return fs.existsSync(to(own, filesIndexFile)) ? own : users
  if (type !== 'link') return own
  const files = filesResponse?.unprocessed ? Object.values(filesResponse.filesIndex) : []
  return files.every((file) => fs.existsSync(fileIn(to(users, storeDir), file))) ? users : own
}
const post = Worker.prototype.postMessage
Worker.prototype.postMessage = function (message, ...rest) {
  const types = ['init-store', 'extract', 'add-dir', 'readPkgFromCafs', 'link']
  if (!types.includes(message?.type)) return post.call(this, message, ...rest)
  const store = storeFor(message)
  const fields = Object.entries(message).map(([key, value]) => [key, to(store, value)])
  return post.call(this, Object.fromEntries(fields), ...rest)
}
// The main thread only makes the store's folders, and links the project into its list.
for (const [name, at] of [['mkdir', 0], ['symlink', 1], ['readlink', 0]]) {
  const original = fs.promises[name]
  fs.promises[name] = (...args) => original(...args.map((arg, index) => (index === at ? to(own, arg) : arg)))
}
`
}

/** The store that the nearest node_modules was installed from, without its version's folder. The record is YAML or JSON. */
function recordedStore(folders: string[]): string | undefined {
  const file = folders.map((folder) => join(folder, 'node_modules/.modules.yaml')).find((each) => existsSync(each))
  const text = file && smallText(file)
  const store = text && /^ *"?storeDir"?: ["']?(.+?)["']?,?$/m.exec(text)?.[1]
  return file && store ? dirname(resolve(dirname(file), store)) : undefined
}

function mayUsePnpm({ env, folders }: Place): boolean {
  const has = (names: string[]): boolean =>
    folders.some((folder) => names.some((name) => existsSync(join(folder, name))))
  if (has(MARKS)) return true
  if (!has(['package.json'])) return false
  if (folders.some((folder) => /"packageManager":\s*"pnpm@/.test(smallText(join(folder, 'package.json'))))) return true
  return !has(OTHER_LOCKS) && programFolders(env).some((folder) => programAt(join(folder, 'pnpm')))
}

/** pnpm replaces a file of a registry's metadata by a rename, so links to the user's will do. */
function cacheVariable({ env, home, hasNetwork, own, isWritable }: Place): Record<string, string> {
  const caches = env.XDG_CACHE_HOME || join(home, process.platform === 'darwin' ? 'Library/Caches' : '.cache')
  const users = join(caches, 'pnpm')
  const treat = ([top = '']: string[]): Treatment =>
    !top.startsWith('metadata') ? 'skip' : hasNetwork ? 'open' : 'link'
  return isWritable(users) ? {} : { npm_config_cache_dir: mirror(users, own('pnpm-cache'), treat) }
}

export function pnpmVariables(place: Place): Record<string, string> {
  const { env, home, folders, workspace, own, isWritable } = place
  const isMac = process.platform === 'darwin'
  const usersHome = env.PNPM_HOME || join(env.XDG_DATA_HOME || join(home, isMac ? 'Library' : '.local/share'), 'pnpm')
  // The versions of pnpm that `packageManager` fields ask for lie in .tools/NAME/VERSION.
  const treat = (names: string[]): Treatment => (names[0] !== '.tools' ? 'skip' : names.length < 3 ? 'open' : 'link')
  const variables: Record<string, string> = {}
  if (!isWritable(usersHome)) {
    variables.PNPM_HOME = mirror(usersHome, own('pnpm'), treat)
    // Otherwise pnpm 11 and later make a store among the project's files.
    variables.pnpm_config_store_dir = own('pnpm/store')
  }
  // npm warns of the other variables, so only pnpm's projects get them.
  if (!mayUsePnpm(place)) return variables

  const users = recordedStore(withAncestors(workspace)) ?? join(usersHome, 'store')
  const named = recordedStore(folders) ?? users
  Object.assign(variables, cacheVariable(place), { npm_config_store_dir: named })
  // pnpm 11 and later take other names, and no such pnpmfile. They can only read a store that they may not write.
  if (isWritable(named)) variables.pnpm_config_store_dir = named
  else if (recordedStore(folders) && existsSync(named))
    Object.assign(variables, { pnpm_config_store_dir: named, pnpm_config_frozen_store: 'true' })
  if (named === users && isWritable(users)) return variables
  const file = own('pnpmfile.cjs')
  mkdirSync(dirname(file), { recursive: true })
  writeFileSync(file, pnpmfile({ named, users, own: isWritable(named) ? named : own('pnpm/store') }))
  return { ...variables, npm_config_global_pnpmfile: file }
}
