// Serves the dashboard's page and routes to a host's conversation, on the connection of that host's own server.
import { join } from 'node:path'
import * as z from 'zod'
import { runtimeStatus } from '../../daemon/control.ts'
import { dataDirOf } from '../../config/data-dir.ts'
import { serviceOf } from '../../runtime/contract/api.ts'
import { asRefusal, parseArguments, Refusal } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { OWN_FOLDER } from '../../runtime/util/build.ts'
import { VERSION } from '../../runtime/util/version.ts'
import { escapedJson } from '../dashboard/escaped-json.ts'
import { readPageFile } from '../dashboard/page-file.ts'
import { routesOf } from '../dashboard/routes.ts'
import type { Finding } from '../doctor/check.ts'
import { Checkup } from '../doctor/checkup.ts'
import type { RootConnection } from '../root.ts'
import { type Part, Parts } from './parts.ts'
import type { AppInputs, AppReply, PartHeader } from './wire.ts'

const request = z.object({ view: z.string(), route: z.string(), input: z.looseObject({}) })

type Routes = Record<Exclude<keyof AppInputs, 'part'>, (input: JsonObject, view: string) => Promise<unknown>>

export class AppServer {
  private readonly routes: Map<string, Routes[keyof Routes]>
  private readonly parts = new Parts()
  private readonly checkup: Checkup
  private latestView?: string

  constructor(root: RootConnection) {
    this.checkup = new Checkup(root)
    const admin = serviceOf(async (method, input, signal) => (await root.admin())[method](input, signal))
    const isRunning = async (): Promise<boolean> => (await runtimeStatus(dataDirOf(process.env, process.cwd()))).running
    // No route here marks a notice read: the model also hears how the person's messages and landings end.
    const { shown: _shown, survey: _survey, ...shared } = routesOf({ admin, root, isRunning })
    const routes: Routes = {
      ...shared,
      // A host sees only its own workspace.
      overview: (input) => shared.overview(input).then((overview) => overview && { ...overview, elsewhere: [] }),
      decide: (input) => shared.decide({ ...input, everywhere: undefined }),
      open: async (_, view) => void (this.latestView = view),
      doctor: () => this.doctor(),
    }
    this.routes = new Map(Object.entries(routes))
  }

  doctor(): Promise<Finding[] | undefined> {
    return this.checkup.findings()
  }

  /** One file, since a host's sandbox lets the page load nothing. */
  page(key: string): string {
    const read = (name: string): string => readPageFile(join(OWN_FOLDER, 'dashboard'), name).toString()
    // The bundler escapes a closing tag. The start of a comment would also change how a script is parsed.
    const script = read('main.js').replaceAll('<!--', '\\x3C!--')
    return `<!doctype html><html lang="en" class="in-host" data-key="${key}" data-version="${VERSION}"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta http-equiv="x-dns-prefetch-control" content="off">
<title>Subagents</title><style>${read('style.css')}</style></head><body><script type="module">${script}</script></body></html>`
  }

  async answer(given: JsonObject): Promise<string> {
    const { view, route, input } = parseArguments(request, given)
    const { text, next } =
      route === 'part' ? this.nextPart(input) : this.parts.first(escapedJson(await this.reply(route, input, view)))
    // After a restart, the first view to ask.
    this.latestView ??= view
    const header: PartHeader = { next, isSuperseded: this.latestView !== view }
    return `${JSON.stringify(header)}\n${text}`
  }

  private nextPart({ id }: JsonObject): Part {
    const part = this.parts.take(String(id))
    if (part) return part
    throw new Refusal('UNAVAILABLE', 'The rest of that reply is gone. Ask for it again.')
  }

  private async reply(name: string, input: JsonObject, view: string): Promise<AppReply> {
    try {
      const route = this.routes.get(name)
      if (!route)
        throw new Refusal('INVALID_ARGUMENT', 'This view is of another release. Ask to be shown the agents again.')
      return { value: (await route(input, view)) ?? null }
    } catch (error) {
      const { code, detail } = asRefusal(error)
      return { error: { code, message: detail } }
    }
  }
}
