import { randomBytes } from 'node:crypto'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { asRefusal, messageOf, Refusal } from '../../runtime/contract/errors.ts'
import { readBody } from '../../tools/mcp/body.ts'
import { digestOf, listen, refuse, tokenOf } from '../../tools/mcp/listener.ts'
import { escapedJson } from './escaped-json.ts'
import { OwnNotices } from './own-notices.ts'
import { readPageFile } from './page-file.ts'
import { type Connections, routesOf } from './routes.ts'

const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/main.js', 'main.js', 'text/javascript'],
  ['/style.css', 'style.css', 'text/css'],
  ['/icon.svg', 'icon.svg', 'image/svg+xml'],
] as const

const HEADERS = {
  'content-security-policy': [
    ...['default-src', 'base-uri', 'form-action', 'frame-ancestors', 'trusted-types'].map((name) => `${name} 'none'`),
    ...['script-src', 'style-src', 'img-src', 'connect-src'].map((name) => `${name} 'self'`),
    "require-trusted-types-for 'script'",
  ].join('; '),
  'cache-control': 'no-store',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
}

function reply(response: ServerResponse, status: number, type: string, body: string | Buffer): void {
  response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` }).end(body)
}

function replyJson(response: ServerResponse, status: number, value: unknown): void {
  reply(response, status, 'application/json', escapedJson(value))
}

/** The page's own files hold no data and need no token. Everything else is `POST /api/NAME`, with it. */
export async function serveDashboard(
  options: Connections & {
    /** Where the build put the page. */
    folder: string
    port: number
  },
): Promise<{ url: string; close(): Promise<void> }> {
  const files = new Map(
    FILES.map(([path, name, type]) => [path as string, { type, body: readPageFile(options.folder, name) }]),
  )
  const notices = new OwnNotices(options.root.service)
  const routes = new Map(Object.entries(routesOf(options, notices)).map(([name, route]) => [`/api/${name}`, route]))
  const token = randomBytes(24).toString('base64url')

  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [path = ''] = (request.url ?? '').split('?')
    const file = files.get(path)
    if (file && request.method === 'GET') return reply(response, 200, file.type, file.body)
    if (digestOf(tokenOf(request)) !== digestOf(token))
      return refuse(response, 401, 'The token is missing or wrong. Open the address that "subagent-mcp ui" printed.')
    const route = request.method === 'POST' && routes.get(path)
    if (!route) return refuse(response, 404, 'Nothing is here. The page is at /.')
    if (request.headers['content-length'] === undefined)
      return refuse(response, 411, 'The request has no Content-Length. Send one.')
    const body = await readBody(request, response)
    if (!body) return
    try {
      replyJson(response, 200, await route(body.json))
    } catch (error) {
      const { code, detail } = asRefusal(error)
      replyJson(response, code === 'UNAVAILABLE' ? 503 : 400, { error: { code, message: detail } })
    }
  }

  const listener = await listen({ port: options.port }, handle).catch((error) => {
    const fix = 'Choose another --port, or leave it out for a free one.'
    throw new Refusal('UNAVAILABLE', `Port ${options.port} cannot be used (${messageOf(error)}). ${fix}`)
  })
  // A browser sends a fragment to no server, and puts it in no referrer.
  return { url: `${listener.origin}/#token=${token}`, close: () => listener.close().then(() => notices.close()) }
}
