import { dirname, join } from 'node:path'
import type { Command } from 'commander'
import { addCommand, type JsonOption, portNumber, shutdownSignal } from './command.ts'
import { print } from './output.ts'
import { connectAsRoot } from './root.ts'

export function addUiCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'ui', 'serve a local page to watch and steer the agents of this workspace, until Ctrl-C')
    .option('--port <number>', 'the port on 127.0.0.1 (default: a free one)', portNumber)
    .action(async (options: JsonOption & { port?: number }) => {
      const { port = 0 } = options
      const { serveDashboard } = await import('./dashboard/server.ts')
      const root = connectAsRoot(entryPoint)
      const { workspace } = await root.context()
      const dashboard = await serveDashboard({
        service: root.service,
        folder: join(dirname(entryPoint), 'dashboard'),
        port,
      })
      const stopped = shutdownSignal()
      print(
        options,
        { url: dashboard.url, workspace },
        `The agents of ${workspace}:\n\n  ${dashboard.url}\n\nWhoever has this address can read and steer them. Ctrl-C ends the page.`,
      )
      await stopped
      await dashboard.close()
      await root.close()
    })
}
