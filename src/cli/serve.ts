// `serve --http`: an MCP server for hosts that connect by URL.
import { createHmac } from 'node:crypto'
import { type Command, InvalidArgumentError } from 'commander'
import { secretOf } from '../daemon/run-directory.ts'
import { messageOf, Refusal } from '../runtime/contract/errors.ts'
import { variable } from '../runtime/util/environment.ts'
import { offerToPerson } from './app/offer.ts'
import { addCommand, type JsonOption, portNumber, shutdownSignal } from './command.ts'
import { print } from './output.ts'
import { resumeUnfinishedWork } from './resume.ts'
import { connectAsRoot } from './root.ts'

const DEFAULT_PORT = 7733
const SHORTEST_TOKEN = 16

type Options = JsonOption & { http?: boolean; host: string; port: number; allowHost?: string[] }

/** The same after a restart, so that a host's configuration keeps working. No flag sets it, since `ps` shows flags. */
function tokenOf(dataDir: string): string {
  const given = variable(process.env, 'SUBAGENT_HTTP_TOKEN')
  if (given === undefined) return createHmac('sha256', secretOf(dataDir)).update('http').digest('base64url')
  if (given.length >= SHORTEST_TOKEN && /^[!-~]+$/.test(given)) return given
  throw new Refusal(
    'BAD_CONFIG',
    `SUBAGENT_HTTP_TOKEN must be ${SHORTEST_TOKEN} or more ASCII characters with no space. Change it, or unset it to get one made.`,
  )
}

function address(typed: string): string {
  // Node takes a blank one, as from an unset shell variable, to mean every interface.
  if (typed.trim() === '') throw new InvalidArgumentError('Give an address such as 127.0.0.1.')
  return typed.trim()
}

function hostNames(typed: string, earlier: string[] = []): string[] {
  if (/^([\w.-]+|\[[\da-f:]+\])$/i.test(typed)) return [...earlier, typed]
  throw new InvalidArgumentError('Give a name such as agents.example.com, with no scheme, port or wildcard.')
}

async function serveHttp(entry: string, { host, port, allowHost, json }: Options): Promise<void> {
  const [{ listenHttp }, { hostTools }] = await Promise.all([
    import('../tools/mcp/http.ts'),
    import('../tools/mcp/host.ts'),
  ])
  const root = connectAsRoot(entry, 'server')
  const { dataDir, workspace } = await root.context()
  const token = tokenOf(dataDir)
  const listener = await listenHttp({ host, port, allowedHosts: allowHost }).catch((error) => {
    throw new Refusal(
      'UNAVAILABLE',
      `Cannot listen on ${host}:${port} (${messageOf(error)}). Choose another --port or --host.`,
    )
  })
  const offer = offerToPerson(root)
  listener.admit(token, () => hostTools(root, offer))
  resumeUnfinishedWork(root)
  const { url } = listener
  const stopped = shutdownSignal()
  print(
    { json },
    { url, token, workspace },
    `Serving ${workspace} at ${url}\nSend this header: Authorization: Bearer ${token}`,
  )
  await stopped
  await listener.close()
  await root.close()
}

export function addServeCommand(program: Command, entry: string): void {
  addCommand(program, 'serve', 'serve MCP over Streamable HTTP, for hosts that connect by URL')
    .requiredOption('--http', 'over HTTP; for stdio, run subagent-mcp with no arguments')
    .option('--port <port>', '0 takes a free one', portNumber, DEFAULT_PORT)
    .option(
      '--host <address>',
      'the address to listen on; there is no TLS, so keep to loopback or use a proxy',
      address,
      '127.0.0.1',
    )
    .option('--allow-host <names...>', 'more names that clients may call it by', hostNames)
    .action((options: Options) => serveHttp(entry, options))
}
