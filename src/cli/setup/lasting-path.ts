// Node gives its own path and ours with links resolved, so they may name a version that the next upgrade removes.

import { realpathSync } from 'node:fs'
import { ifPossible } from '../../runtime/util/if-possible.ts'
import type { ServerCommand } from './server-entry.ts'

/** A version's folder, and the link that its installer keeps to the current one. */
const LINKS: [versioned: RegExp, link: string][] = [
  // Homebrew
  [/([\\/])Cellar([\\/][^\\/]+)[\\/][^\\/]+/, '$1opt$2'],
  // Scoop
  [/([\\/]apps[\\/][^\\/]+[\\/])\d[^\\/]*/i, '$1current'],
  // Snap
  [/([\\/]snap[\\/][^\\/]+[\\/])x?\d+/, '$1current'],
  // mise
  [/([\\/]installs[\\/]node[\\/]\d+)\.[\d.]+/, '$1'],
  // pnpm
  [/(?:node_modules[\\/])?\.pnpm[\\/][^\\/]+[\\/](?=node_modules)/, ''],
]

/** These keep each version until the user removes it. Their shims and default links could lead to too old a Node. */
const VERSION_MANAGER = /[\\/]\.?(nvm|fnm|volta|asdf|nodenv)[\\/]/i

function realPathIfAny(path: string): string | undefined {
  return ifPossible(() => realpathSync.native(path))
}

/** A path to the same file that outlasts an upgrade, and the shell for which fnm made a link. */
function lastingPath(path: string): string {
  // Resolving any other path would only turn a mapped drive into its share, or a lasting link into a version.
  const start = /[\\/](fnm_multishells|nvm4w)[\\/]/i.test(path) ? (realPathIfAny(path) ?? path) : path
  const real = realPathIfAny(start)
  const links = LINKS.map(([versioned, link]) => start.replace(versioned, link))
  return links.find((link) => link !== start && real !== undefined && realPathIfAny(link) === real) ?? start
}

export function serverCommandOf(entryPoint: string, node = process.execPath): ServerCommand {
  return { node: lastingPath(node), server: lastingPath(entryPoint) }
}

/** What could still take these paths away. */
export function notesOnPaths({ node, server }: ServerCommand): string[] {
  const manager = VERSION_MANAGER.exec(node)?.[1]
  return [
    ...(manager
      ? [`The entry starts this one version of Node. If you remove it from ${manager}, run setup again.`]
      : []),
    ...(/[\\/]_npx[\\/]/.test(server)
      ? [
          `The entry starts a copy in npx's cache, which may be cleared. Install with "npm install -g", and run setup again.`,
        ]
      : []),
  ]
}
