import { locationsOf } from '../config/locations.ts'
import { RuntimeClient } from '../daemon/client.ts'
import type { Daemon } from '../daemon/daemon.ts'
import { launchRuntime } from '../daemon/launch.ts'
import type { Release } from '../daemon/wire.ts'
import type { Service } from '../runtime/contract/api.ts'
import type { Context } from '../runtime/contract/settings.ts'

export interface RuntimeConnection {
  service: Service
  close(): Promise<void>
}

/** The data directory's runtime: whichever is there, or else one that this process launches or hosts. */
export function connectToRuntime(entry: string, release: Release, context: () => Promise<Context>): RuntimeConnection {
  let embedded: Promise<Daemon<unknown> | undefined> | undefined

  async function launch(dataDir: string): Promise<Release | undefined> {
    // Electron's execPath is the application itself, which would open a window rather than run a script.
    if (locationsOf(process.env).runtime === 'shared' && !process.versions.electron)
      return launchRuntime(entry, dataDir)
    embedded = import('../compose.ts').then(({ startRuntime }) => startRuntime({ dataDir, release, kind: 'embedded' }))
    await embedded
    return release
  }

  const client = new RuntimeClient({ release, context, launch })
  return {
    service: client.service,
    async close() {
      client.close()
      await (await embedded?.catch(() => undefined))?.stop()
    },
  }
}
