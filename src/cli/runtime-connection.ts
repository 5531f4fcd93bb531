import { dataDirOf } from '../config/data-dir.ts'
import { locationsOf } from '../config/locations.ts'
import { RuntimeClient } from '../daemon/client.ts'
import type { Daemon } from '../daemon/daemon.ts'
import { launchRuntime, NoNode } from '../daemon/launch.ts'
import { runtimeDirOf } from '../daemon/no-sockets.ts'
import type { Release } from '../daemon/wire.ts'
import type { Service } from '../runtime/contract/api.ts'
import { messageOf } from '../runtime/contract/errors.ts'
import { isExtension } from '../runtime/contract/extension-form.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { importKept, keepBuild, keptEntry } from '../runtime/util/kept-build.ts'
import { ConnectionNotes } from './connection-notes.ts'
import { withWhereabouts } from './whereabouts/news.ts'

/** For the running tool calls of an embedded runtime. Hosts kill a server half a second after the first signal. */
const QUIT_GRACE_MS = 200
/** A host's handshake comes first. */
const KEEP_AFTER_MS = 2000
const EMBEDDED_INSTEAD =
  "So agents run inside this process, and wait for another server once it exits. To let them outlive it, put Node on the host's PATH and restart the host."
const PAUSED_WITH_APP = 'so agents pause when this application quits, and go on when it is opened again.'

/** Undefined if a launch that failed so is for the user to mend. */
function whyEmbedded(error: unknown): string | undefined {
  const isInApp = process.versions.electron !== undefined
  if (!(error instanceof NoNode)) {
    // The extension's form has no SUBAGENT_RUNTIME, and the Node that was found may be broken.
    if (!isInApp && !isExtension(process.env)) return undefined
    return `The installed Node could not run the agents, ${PAUSED_WITH_APP} Installing Node again may mend that. The cause: ${messageOf(error).split('\n')[0]}`
  }
  return isInApp
    ? `No Node 20.19 or later is installed, ${PAUSED_WITH_APP} To keep them working meanwhile, install Node from nodejs.org and restart the application.`
    : `${error.why}. ${EMBEDDED_INSTEAD}`
}

export interface RuntimeConnection {
  service: Service
  /** For a server whose start is over. Otherwise the first call or a timer does it. */
  keepOwnBuild(): void
  close(): Promise<void>
}

/** The data directory's runtime: whichever is there, or else one that this process launches or hosts. */
export function connectToRuntime(release: Release, context: () => Promise<Context>): RuntimeConnection {
  const ownDataDir = dataDirOf(process.env, process.cwd())
  // Soon, since the install may be gone by the time that a runtime must be launched.
  const keepOwnBuild = (): string => keepBuild(ownDataDir, { isQuick: true }).entry
  setTimeout(keepOwnBuild, KEEP_AFTER_MS).unref()
  let embedded: Promise<Daemon<unknown> | undefined> | undefined

  const notes = new ConnectionNotes(context)

  async function embed(dataDir: string): Promise<Release> {
    embedded = importKept('compose.js', () => import('../compose.ts')).then(({ startRuntime }) =>
      startRuntime({ dataDir, release, kind: 'embedded' }),
    )
    await embedded
    return release
  }

  async function launch(dataDir: string): Promise<Release | undefined> {
    if (locationsOf(process.env).runtime === 'embedded') return embed(dataDir)
    // In an Electron application it is no news that agents run on another Node.
    const onNote = process.versions.electron ? undefined : notes.add
    return launchRuntime(keptEntry(dataDir), dataDir, onNote).catch(async (error) => {
      const note = whyEmbedded(error)
      if (note === undefined) throw error
      const embeddedRelease = await embed(dataDir)
      notes.add(note)
      return embeddedRelease
    })
  }

  async function whereLogsAre(): Promise<Context> {
    const now = await context()
    return { ...now, dataDir: await runtimeDirOf(now.dataDir) }
  }

  const client = new RuntimeClient({ release, entry: keepOwnBuild, context, launch, onNote: notes.add })
  return {
    service: notes.carriedBy(withWhereabouts(client.service, whereLogsAre)),
    keepOwnBuild,
    async close() {
      client.close()
      await (await embedded?.catch(() => undefined))?.suspend('its host quit', QUIT_GRACE_MS)
    },
  }
}
