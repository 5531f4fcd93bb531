// Puts the requests for access that come up during a host's waits to its user, one form at a time.
import { randomUUID } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'
import type { OpenRequest, Replies, Request, Service } from '../runtime/contract/api.ts'
import { asRefusal } from '../runtime/contract/errors.ts'
import { ellipsize } from '../runtime/util/text.ts'
import type { Forms, HostCall } from './form.ts'
import { formFor, verdictIn } from './request-form.ts'

/** How often an open form checks whether its request was answered elsewhere. */
const WATCH_MS = 500
/** A host that gives up a suspended call does not say so. A wait that begins this much later takes its form for lost. */
const FORM_LOST_MS = 30_000
const NOTE_CHARS = 200

export interface WaitingCall extends HostCall {
  /** Runs `work` while the call is out of the host's hands, and may never come back. */
  whileSuspended(work: () => Promise<void>): Promise<void>
}

interface Wait {
  call: WaitingCall
  /** Ends it, so that its result tells the model of a request that no form has settled. */
  endEarly: () => void
}

export class HostApprovals {
  /** A runtime names a request once, but after a restart it does so again. */
  private readonly heard = new Set<string>()
  private readonly unshown = new Set<string>()
  private readonly waits = new Set<Wait>()
  /** Of two forms at once, Codex never shows the second. */
  private showing?: { lostAt: number }
  private note?: string

  constructor(private readonly service: Service) {}

  /** Why the user's last answer was not used, if no result has said so yet. */
  takeNote(): string | undefined {
    const { note } = this
    this.note = undefined
    return note
  }

  /** The service's `wait`, with forms. It ends early, once, for a request that they leave open. */
  async wait(request: Request<'wait'>, call: WaitingCall): Promise<Replies['wait']> {
    if (this.showing && performance.now() > this.showing.lostAt) this.showing = undefined
    const early = new AbortController()
    const wait = { call, endEarly: () => early.abort() }
    try {
      for (;;) {
        await this.offer(wait)
        this.waits.add(wait)
        const reply = await this.hear(request, AbortSignal.any([call.signal, early.signal]))
        if (!reply.asked) return reply
        this.waits.delete(wait)
      }
    } catch (error) {
      if (call.signal.aborted || !early.signal.aborted) throw error
    } finally {
      this.waits.delete(wait)
    }
    const reply = await this.hear({ ...request, deadline: 0 }, call.signal)
    if (!call.forms) this.unshown.clear()
    return { ...reply, timedOut: false }
  }

  private async hear(request: Request<'wait'>, signal: AbortSignal): Promise<Replies['wait']> {
    const reply = await this.service.wait({ ...request, requests: true }, signal)
    for (const id of reply.asked ?? []) {
      if (!this.heard.has(id)) this.unshown.add(id)
      this.heard.add(id)
    }
    return reply
  }

  /** Returns at once where the wait can go on beside the forms. */
  private async offer(wait: Wait): Promise<void> {
    const { call } = wait
    if (this.unshown.size === 0 || this.showing) return
    if (!call.forms) {
      this.unshown.clear()
      wait.endEarly()
    } else if (call.forms.suspendsCall) await call.whileSuspended(() => this.showAll(wait, () => wait))
    // A form can outlast its call. On HTTP the next one can travel only with a call that is still open.
    else void this.showAll(wait, () => [...this.waits].at(-1))
  }

  private async showAll(first: Wait, next: () => Wait | undefined): Promise<void> {
    let wait: Wait | undefined = first
    for (const id of this.unshown) {
      const { forms, signal, client } = wait.call
      if (signal.aborted || !forms?.canShow()) return wait.endEarly()
      const showing = { lostAt: forms.suspendsCall ? performance.now() + FORM_LOST_MS : Infinity }
      this.showing = showing
      // One that may get lost stays, for a later wait to show again.
      if (!forms.suspendsCall) this.unshown.delete(id)
      const isClosed = await this.ask(id, forms, client).catch(() => false)
      this.unshown.delete(id)
      if (this.showing === showing) this.showing = undefined
      if (!isClosed) wait.endEarly()
      wait = next()
      if (!wait || this.showing) return
    }
  }

  /** False if the request is still open afterwards. */
  private async ask(requestId: string, forms: Forms, client: string | undefined): Promise<boolean> {
    const request = await this.find(requestId)
    if (!request) return true
    const form = formFor(request, client)
    if (!form) return false
    const needless = new AbortController()
    if (!forms.suspendsCall) void this.abortOnceClosed(requestId, needless)
    const began = performance.now()
    const granted = verdictIn(await forms.show(form, needless.signal), client, performance.now() - began)
    needless.abort()
    if (granted !== undefined) {
      await this.service.decide({ callId: randomUUID(), requestId, granted, by: 'host' }).catch((error) => {
        this.note = `The user's answer in the form was not used. ${ellipsize(asRefusal(error).detail, NOTE_CHARS)}`
      })
    }
    return !(await this.find(requestId))
  }

  private async abortOnceClosed(requestId: string, form: AbortController): Promise<void> {
    // While the runtime cannot be asked, the form stays.
    const isOpen = (): Promise<boolean> => this.find(requestId).then(Boolean, () => true)
    do await setTimeout(WATCH_MS, undefined, { ref: false })
    while (!form.signal.aborted && (await isOpen()))
    form.abort()
  }

  private async find(requestId: string): Promise<OpenRequest | undefined> {
    const { requests } = await this.service.approvals({})
    return requests.find(({ request_id }) => request_id === requestId)
  }
}
