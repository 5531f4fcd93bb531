import { dataDirOf } from '../config/data-dir.ts'
import { locationsOf } from '../config/locations.ts'
import { RuntimeClient } from '../daemon/client.ts'
import type { Daemon } from '../daemon/daemon.ts'
import { launchRuntime } from '../daemon/launch.ts'
import type { Release } from '../daemon/wire.ts'
import type { Service } from '../runtime/contract/api.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { importKept, keepBuild, keptEntry } from '../runtime/util/kept-build.ts'
import { withWhereabouts } from './whereabouts/news.ts'

/** For the running tool calls of an embedded runtime. Hosts kill a server half a second after the first signal. */
const QUIT_GRACE_MS = 200

export interface RuntimeConnection {
  service: Service
  close(): Promise<void>
}

/** The data directory's runtime: whichever is there, or else one that this process launches or hosts. */
export function connectToRuntime(_entry: string, release: Release, context: () => Promise<Context>): RuntimeConnection {
  // Now, since the install may be gone by the time that a runtime must be launched.
  keepBuild(dataDirOf(process.env, process.cwd()), { isQuick: true })
  let embedded: Promise<Daemon<unknown> | undefined> | undefined

  async function launch(dataDir: string): Promise<Release | undefined> {
    // Electron's execPath is the application itself, which would open a window rather than run a script.
    if (locationsOf(process.env).runtime === 'shared' && !process.versions.electron)
      return launchRuntime(keptEntry(dataDir), dataDir)
    embedded = importKept('compose.js', () => import('../compose.ts')).then(({ startRuntime }) =>
      startRuntime({ dataDir, release, kind: 'embedded' }),
    )
    await embedded
    return release
  }

  const client = new RuntimeClient({ release, context, launch })
  return {
    service: withWhereabouts(client.service, context),
    async close() {
      client.close()
      await (await embedded?.catch(() => undefined))?.suspend('its host quit', QUIT_GRACE_MS)
    },
  }
}
