import { dirname, join } from 'node:path'
import type { Command } from 'commander'
import { runtimeStatus } from '../daemon/control.ts'
import { asRefusal } from '../runtime/contract/errors.ts'
import { connectAsAdmin } from './admin.ts'
import { addCommand, type JsonOption, portNumber, shutdownSignal } from './command.ts'
import { print, writeLine } from './output.ts'
import { connectAsRoot } from './root.ts'

export function addUiCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'ui', 'serve a local page to watch and steer the agents of this workspace, until Ctrl-C')
    .option('--port <number>', 'the port on 127.0.0.1 (default: a free one)', portNumber)
    .action(async (options: JsonOption & { port?: number }) => {
      const { port = 0 } = options
      const { serveDashboard } = await import('./dashboard/server.ts')
      const [admin, root] = [await connectAsAdmin(entryPoint), connectAsRoot(entryPoint)]
      const { workspace, dataDir } = admin.context
      const dashboard = await serveDashboard({
        admin: admin.service,
        root,
        isRunning: async () => (await runtimeStatus(dataDir)).running,
        folder: join(dirname(entryPoint), 'dashboard'),
        port,
      })
      const stopped = shutdownSignal()
      print(
        options,
        { url: dashboard.url, workspace },
        `The agents of ${workspace}:\n\n  ${dashboard.url}\n\nWhoever has this address can read and steer them, and approve their requests. Ctrl-C ends the page.`,
      )
      await root.context().catch((error) => writeLine(process.stderr, [['yellow', asRefusal(error).message]]))
      await stopped
      await dashboard.close()
      await Promise.all([root.close(), admin.close()])
    })
}
