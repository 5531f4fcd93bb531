// What a server offers to users with no terminal: the app, and doctor's findings. Their code loads on first use.
import { createHmac, randomBytes } from 'node:crypto'
import { dataDirOf } from '../../config/data-dir.ts'
import { depthOf } from '../../config/context.ts'
import { isSameSecret, secretOf } from '../../daemon/run-directory.ts'
import { ifPossible } from '../../runtime/util/if-possible.ts'
import { importKept } from '../../runtime/util/kept-build.ts'
import { VERSION } from '../../runtime/util/version.ts'
import type { Doctor } from '../../tools/doctor-scope.ts'
import type { App } from '../../tools/mcp/app.ts'
import type { RootConnection } from '../root.ts'
import type { AppServer } from './app-server.ts'

export interface Offer {
  app: App
  doctor: Doctor
}

/** Undefined inside a child, whose program has no person before it. */
export function offerToPerson(root: RootConnection): Offer | undefined {
  if (ifPossible(() => depthOf(process.env)) !== 0) return undefined
  // The same after a restart, so that an old conversation's views still work. The app also reports a broken data directory.
  let seed: string | Buffer | undefined
  const secretFor = (use: string): string => {
    seed ??= ifPossible(() => secretOf(dataDirOf(process.env, process.cwd()))) ?? randomBytes(32)
    return createHmac('sha256', seed).update(`app ${use}`).digest('hex').slice(0, 32)
  }
  const folder = (): string => `ui://subagent-mcp/${secretFor('address')}/`
  // A page of another version would misread the replies.
  const key = (): string => secretFor(`key ${VERSION}`)

  let loading: Promise<AppServer> | undefined
  const loaded = (): Promise<AppServer> =>
    (loading ??= importKept('app-server.js', () => import('./app-server.ts')).then(
      ({ AppServer }) => new AppServer(root),
      (error: unknown) => {
        loading = undefined
        throw error
      },
    ))

  return {
    app: {
      // Hosts cache a page by its address.
      uri: () => `${folder()}${VERSION}.html`,
      page: async (uri) =>
        isSameSecret(uri.replace(/[^/]*$/, ''), folder()) ? (await loaded()).page(key()) : undefined,
      answer: async (input) => (isSameSecret(input.key, key()) ? (await loaded()).answer(input) : undefined),
    },
    doctor: async () => (await loaded()).doctor(),
  }
}
