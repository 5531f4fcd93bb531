// Asks the host for its project folders, which MCP calls roots.
import { setTimeout } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import {
  CLIENT_CAPABILITIES_META_KEY,
  type InputRequiredResult,
  inputRequired,
  type Server,
  type ServerContext,
} from '@modelcontextprotocol/server'
import * as z from 'zod'
import { deferred } from '../../runtime/util/deferred.ts'

const TIMEOUT_MS = 5000

const offersRoots = z.object({ [CLIENT_CAPABILITIES_META_KEY]: z.object({ roots: z.object({}) }) })
const rootsResult = z.object({ roots: z.array(z.object({ uri: z.string() })) })

function localPath(uri: string): string | undefined {
  try {
    return fileURLToPath(uri)
  } catch {
    // A root on another machine must not hide the rest.
    return undefined
  }
}

/**
 * An older client takes a request for its roots at any time. A client of revision 2026-07-28 takes none: the question
 * is the result of a tool call, and the client repeats that call with the answer. So it is put before any tool runs.
 */
export class HostRoots {
  /** Set once the host is known to have roots. */
  private fetchAnswer: (() => Promise<unknown>) | undefined
  private asked = false
  private readonly repeatedCallAnswer = deferred<unknown>()
  private needed: Promise<boolean> | undefined
  private readonly ready = deferred()
  /** Resolves once `list` would give the host's answer, with no tool call. For some hosts it never does. */
  readonly canBeListed = this.ready.promise

  constructor(private readonly areNeeded: () => Promise<boolean>) {}

  /** As paths. Empty if the host has none, or does not answer in time. */
  async list(): Promise<string[]> {
    const roots = rootsResult.safeParse(await this.fetchAnswer?.()).data?.roots ?? []
    return roots.flatMap(({ uri }) => localPath(uri) ?? [])
  }

  onReady(server: Server, context?: ServerContext): void {
    if (this.askDirectly(server) || !offersRoots.safeParse(context?.mcpReq.envelope).success) this.ready.resolve()
  }

  async beforeCall(server: Server, { mcpReq }: ServerContext): Promise<InputRequiredResult | undefined> {
    if (this.askDirectly(server)) return undefined
    if (mcpReq.inputResponses) {
      this.asked = true
      this.repeatedCallAnswer.resolve(mcpReq.inputResponses.roots)
    }
    // Asking a client that lacks the capability would fail its call.
    if (!offersRoots.safeParse(mcpReq.envelope).success || !(await (this.needed ??= this.areNeeded()))) return undefined
    this.fetchAnswer = () => Promise.race([this.repeatedCallAnswer.promise, setTimeout(TIMEOUT_MS)])
    // Only one call asks, so that a host which fails to answer does not fail every call. The others wait in `list`.
    if (this.asked) return undefined
    // The SDK sends no reply to a cancelled call, so the next call must ask again.
    this.asked = !mcpReq.signal.aborted
    return inputRequired({ inputRequests: { roots: inputRequired.listRoots() } })
  }

  /** Whether this client takes a request for its roots, which `list` then makes. */
  private askDirectly(server: Server): boolean {
    if (!server.getClientCapabilities()?.roots) return false
    this.fetchAnswer = () => server.listRoots(undefined, { timeout: TIMEOUT_MS })
    return true
  }
}
